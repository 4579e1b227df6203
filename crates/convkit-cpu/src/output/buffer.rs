//! The memory of a result, until all of it is written.

#![allow(unsafe_code)]

use bytemuck::Pod;

use super::audit::Audit;
use super::region::Region;
use crate::allocator::{HUGE_PAGE, advise_huge_pages, expect_large_blocks};
use crate::context::Context;
use crate::parallel::Workers;
use crate::parts::Area;

/// An uninitialised result.
pub(crate) struct Output<T> {
    /// Empty, with room for `len` elements from `first` on.
    values: Vec<T>,
    first: *mut T,
    len: usize,
    streams: bool,
    audit: Audit,
}

// SAFETY: threads reach the elements only through regions, which never overlap.
unsafe impl<T: Send> Sync for Output<T> {}

impl<T: Pod + Send> Output<T> {
    pub(crate) fn new(context: &Context, len: usize) -> Self {
        expect_large_blocks();
        let mut values = Vec::<T>::with_capacity(len);
        advise_huge_pages(values.spare_capacity_mut());
        let first = values.as_mut_ptr();
        if cfg!(feature = "testing") {
            // SAFETY: there is room for them. These bytes are NaN, so a test notices a gap.
            unsafe { first.write_bytes(0xff, len) };
        }
        let is_large = len * size_of::<T>() >= context.tuning.streamed_bytes;
        let streams = is_large && cfg!(target_arch = "x86_64");
        Self { values, first, len, streams, audit: Audit::new(context, len) }
    }

    /// Shares out the first touch of a very large result's pages. Call it before any write.
    ///
    /// Where tasks span all the channels, every thread would otherwise fault on the same huge page
    /// at once, and each clear one for it.
    pub(crate) fn fault_in(&mut self, context: &Context) {
        let page = HUGE_PAGE / size_of::<T>();
        if self.len >= 8 * page {
            let pages = self.values.spare_capacity_mut()[..self.len].chunks_mut(page);
            Workers::for_work(context, self.len as f64).for_each(pages, |page| {
                page[0].write(T::zeroed());
            });
            self.first = self.values.as_mut_ptr();
        }
    }

    /// For fetching ahead alone.
    pub(crate) fn address(&self) -> *const T {
        self.first
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// The right to write `area`.
    ///
    /// # Safety
    ///
    /// No other region of this output may hold any of its elements. If the region streams, it must
    /// do so within a task of [`Workers`], which orders those writes.
    #[inline(always)]
    pub(crate) unsafe fn region(&self, area: Area) -> Region<'_, T> {
        let is_empty = area.rows == 0 || area.len == 0;
        let area = if is_empty { Area { start: 0, pitch: 0, ..area } } else { area };
        assert!(is_empty || area.fits(self.len), "a region reaches past its result");
        if self.audit.is_on() {
            let starts = (0..area.rows).map(|row| area.start + row * area.pitch);
            starts.for_each(|start| self.audit.claim(start..start + area.len));
        }
        // SAFETY: the area is in bounds by the check above, and the caller vouches for the rest.
        unsafe { Region::new(self.first, area, self.streams, &self.audit) }
    }

    /// The elements.
    ///
    /// # Safety
    ///
    /// Every one of them must have been written.
    pub(crate) unsafe fn finish(mut self) -> Vec<T> {
        self.audit.finish();
        // SAFETY: the caller's contract.
        unsafe { self.values.set_len(self.len) };
        self.values
    }
}
