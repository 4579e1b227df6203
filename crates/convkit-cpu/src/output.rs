//! A result that several threads write at once, without zeroing it first.

#![allow(unsafe_code)]

use crate::Element;
use crate::parallel::Workers;
use crate::rows::{copy_to, prefetch};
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
    /// `kernel` must write every element, and no element from two threads at once.
    pub(crate) unsafe fn fill(len: usize, kernel: impl FnOnce(&Output<T>)) -> Vec<T> {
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

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Asks for 2 MiB pages under a large new buffer. Faulting it in 4 KiB at a time can take longer
/// than the convolution that fills it.
pub(crate) fn advise_huge_pages<T>(buffer: &mut [T]) {
    let skipped = buffer.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let bytes = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies inside `buffer`, and the advice leaves its contents alone.
        // A refusal only costs speed.
        unsafe {
            libc::madvise(buffer.as_mut_ptr().byte_add(skipped).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}
