//! A result that several threads write at once, without zeroing it first.

#![allow(unsafe_code)]

use crate::Element;
use crate::allocator::{HUGE_PAGE, advise_huge_pages, expect_large_blocks};
use crate::parallel::Workers;
use crate::rows::{Region, copy_to, prefetch};
use crate::simd::Simd;
use crate::transpose::{Lanes, store_transposed};

/// An uninitialised result. Every write is bounds-checked.
pub(crate) struct Output<'a, T> {
    first: *mut T,
    len: usize,
    buffer: std::marker::PhantomData<&'a mut [T]>,
}

// SAFETY: whoever called `Output::fill` promised that threads write different elements.
unsafe impl<T: Send> Sync for Output<'_, T> {}

impl<T: Element> Output<'_, T> {
    /// The `len` elements that `kernel` writes.
    ///
    /// # Safety
    ///
    /// `kernel` must write every element, and none that another write or loan is using.
    pub(crate) unsafe fn fill(len: usize, kernel: impl FnOnce(&Output<T>)) -> Vec<T> {
        expect_large_blocks();
        let mut values = Vec::with_capacity(len);
        advise_huge_pages(values.spare_capacity_mut());
        if cfg!(debug_assertions) {
            // Tests notice an element that was skipped.
            values.resize(len, T::from_f64(f64::NAN));
        }
        kernel(&Output { first: values.as_mut_ptr(), len, buffer: std::marker::PhantomData });
        // SAFETY: the caller's kernel wrote all of them.
        unsafe { values.set_len(len) };
        values
    }

    /// Shares out the first touch of a very large result's pages. Where tasks span all channels,
    /// every thread would otherwise fault on the same huge page at once, and each clear one for it.
    /// Call it before any write.
    pub(crate) fn fault_in<S: Simd<Elem = T>>(&self) {
        let page = HUGE_PAGE / size_of::<T>();
        if self.len >= 8 * page {
            Workers::for_work(self.len as f64)
                .for_each((0..self.len).step_by(page), |at| self.write::<S>(at, &[T::ZERO]));
        }
    }

    #[inline(always)]
    pub(crate) fn write<S: Simd<Elem = T>>(&self, at: usize, values: &[T]) {
        assert!(at <= self.len && values.len() <= self.len - at);
        // SAFETY: in bounds by the check above, and ours alone by the contract of `fill`.
        unsafe { copy_to::<S>(values, self.first.add(at)) };
    }

    /// Whether [`Self::stream`] bypasses the cache: a result this large would not stay there.
    #[inline(always)]
    pub(crate) fn streams(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.len * size_of::<T>() >= STREAMED_BYTES
    }

    /// As [`Self::write`], for long runs that are written once, by a task of [`Workers`]. It saves
    /// reading each cache line before it is overwritten.
    #[inline(always)]
    pub(crate) fn stream<S: Simd<Elem = T>>(&self, at: usize, values: &[T]) {
        #[cfg(target_arch = "x86_64")]
        if self.streams()
            && (self.first.wrapping_add(at).addr() | size_of_val(values)).is_multiple_of(16)
        {
            use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_stream_si128};
            assert!(at <= self.len && values.len() <= self.len - at);
            for piece in 0..size_of_val(values) / 16 {
                // SAFETY: as in `write`, and aligned by the check above. `Workers` calls
                // `finish_streams` on this thread before the result can be read.
                unsafe {
                    let loaded = _mm_loadu_si128(values.as_ptr().cast::<__m128i>().add(piece));
                    _mm_stream_si128(self.first.add(at).cast::<__m128i>().add(piece), loaded);
                }
            }
            return;
        }
        self.write::<S>(at, values);
    }

    /// Zeroes a range, and lends it to `update`, which must not write it in any other way.
    pub(crate) fn with_zeros(&self, at: usize, len: usize, update: impl FnOnce(&mut [T])) {
        assert!(at <= self.len && len <= self.len - at);
        // SAFETY: in bounds by the check above, ours alone by the contract of `fill`, and
        // initialised, since any bytes are a `T`.
        update(unsafe {
            self.first.add(at).write_bytes(0, len);
            std::slice::from_raw_parts_mut(self.first.add(at), len)
        });
    }

    /// The `region` to fetch before it is streamed to; none if that bypasses the cache.
    pub(crate) fn ahead(&self, region: impl FnOnce(*const T) -> Region) -> Region {
        if self.streams() { Region::default() } else { region(self.first) }
    }

    /// Starts fetching a range that will be written soon. Any range is harmless.
    #[inline(always)]
    pub(crate) fn prefetch(&self, at: usize, len: usize) {
        prefetch(std::ptr::slice_from_raw_parts(self.first, self.len), at, len);
    }

    /// Writes lane `l` of `column(i)` to `at + l * lanes.pitch + i`, for each `i < len`.
    #[inline(always)]
    pub(crate) fn write_transposed<S: Simd<Elem = T>>(
        &self,
        simd: S,
        at: usize,
        lanes: Lanes,
        len: usize,
        column: impl Fn(usize) -> S::Vector,
    ) {
        assert!(at <= self.len && lanes.span::<S>(len) <= self.len - at);
        // SAFETY: in bounds by the check above, and ours alone by the contract of `fill`.
        unsafe { store_transposed(simd, self.first.add(at), lanes, len, column) };
    }
}

/// Small with debug assertions, so that small tests stream too.
const STREAMED_BYTES: usize = if cfg!(debug_assertions) { 4 << 10 } else { 16 << 20 };

/// Orders this thread's streamed writes before all that it does next.
pub(crate) fn finish_streams() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
