//! Keeps the allocator from giving pages back between calls. Faulting a fresh page in, which clears
//! it, takes longer than most kernels take to fill it.

#![allow(unsafe_code)]

use std::hint::black_box;
use std::sync::Once;

use crate::effects::Effect;

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Has glibc reuse freed memory of any size, for the rest of the process. Tells whether it will.
pub fn keep_freed_memory() -> bool {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these take plain numbers, and only change how later blocks are found.
    return unsafe {
        libc::mallopt(libc::M_MMAP_MAX, 0) == 1 && libc::mallopt(libc::M_TRIM_THRESHOLD, -1) == 1
    };
    #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
    false
}

/// glibc adapts by itself: once a block this large has been freed, it reuses blocks up to that size
/// and keeps twice as much. The block is never touched, and other allocators ignore the hint.
pub(crate) fn expect_large_blocks() {
    const LARGEST_ADAPTED_TO: usize = (32 << 20) - (64 << 10);
    static ONCE: Once = Once::new();
    if Effect::AllocatorHint.is_on() {
        ONCE.call_once(|| drop(black_box(Vec::<u8>::with_capacity(LARGEST_ADAPTED_TO))));
    }
}

/// Asks for 2 MiB pages under a large new buffer. Faulting it in 4 KiB at a time can take longer
/// than the convolution that fills it.
pub(crate) fn advise_huge_pages<T>(buffer: &mut [T]) {
    let skipped = buffer.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let bytes = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 && Effect::HugePages.is_on() {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies inside `buffer`, and the advice leaves its contents alone.
        // A refusal only costs speed.
        unsafe {
            libc::madvise(buffer.as_mut_ptr().byte_add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}
