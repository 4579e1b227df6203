//! A result whose tasks each write one stretch of it, from front to back.
//!
//! Stretches are handed out in order and their writes are counted. So each element is written
//! exactly once, or there is a panic, whatever the kernel does.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::Pod;

use super::buffer::Output;
use super::region::Region;
use crate::context::Context;
use crate::copy::finish_streams;
use crate::parts::Area;
use crate::simd::Simd;

pub(crate) struct OrderedOutput<T> {
    output: Output<T>,
    /// The end of the last stretch that was handed out.
    handed_out: AtomicUsize,
    written: AtomicUsize,
}

/// One task's stretch.
pub(crate) struct Appender<'a, T> {
    region: Region<'a, T>,
    written: usize,
    total: &'a AtomicUsize,
}

impl<T: Pod + Send> OrderedOutput<T> {
    pub(crate) fn new(context: &Context, len: usize) -> Self {
        Self { output: Output::new(context, len), handed_out: 0.into(), written: 0.into() }
    }

    /// The next stretch, which must start where the last one ended.
    pub(crate) fn next(&self, elements: Range<usize>) -> Appender<'_, T> {
        let last_end = self.handed_out.fetch_max(elements.end, Ordering::Relaxed);
        assert_eq!(elements.start, last_end, "stretches of a result are handed out in order");
        // SAFETY: every earlier stretch ends at or before `last_end`, and an appender orders its
        // own streamed writes.
        let region = unsafe { self.output.region(Area::of(elements)) };
        Appender { region, written: 0, total: &self.written }
    }

    pub(crate) fn finish(self) -> Vec<T> {
        assert_eq!(self.written.into_inner(), self.output.len(), "elements written of a result");
        // SAFETY: no element was counted twice, and all were counted.
        unsafe { self.output.finish() }
    }
}

impl<T: Pod> Appender<'_, T> {
    #[inline(always)]
    pub(crate) fn push<S: Simd<Elem = T>>(&mut self, values: &[T]) {
        self.region.write::<S>(0, self.written, values);
        self.written += values.len();
    }

    /// As [`Self::push`], for long slices of any type.
    pub(crate) fn copy(&mut self, values: &[T]) {
        self.region.copy(0, self.written, values);
        self.written += values.len();
    }

    /// Appends `value` `len` times, and lends those to be updated.
    pub(crate) fn fill(&mut self, len: usize, value: T) -> &mut [T] {
        let columns = self.written..self.written + len;
        let filled = self.region.fill(0, columns, value);
        self.written += len;
        filled
    }

    /// As [`Self::push`], but past the cache if the result is too large to stay there.
    #[inline(always)]
    pub(crate) fn stream<S: Simd<Elem = T>>(&mut self, values: &[T]) {
        self.region.stream::<S>(0, self.written, values);
        self.written += values.len();
    }

    /// Starts fetching `len` elements that will be streamed `distance` from now, if that helps.
    #[inline(always)]
    pub(crate) fn prefetch(&self, distance: usize, len: usize) {
        if !self.region.streams() {
            self.region.prefetch(0, self.written + distance, len);
        }
    }
}

impl<T> Drop for Appender<'_, T> {
    fn drop(&mut self) {
        finish_streams();
        self.total.fetch_add(self.written, Ordering::Relaxed);
    }
}
