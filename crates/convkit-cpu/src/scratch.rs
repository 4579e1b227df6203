//! Temporary buffers, kept between calls because fresh pages cost more than small kernels do.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;

use crate::allocator::advise_huge_pages;
use crate::prefetch::CACHE_LINE;
use crate::scratch_pool;

/// A slice that starts on a cache line and holds arbitrary values.
pub(crate) struct Scratch<T> {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    pub(crate) fn new(len: usize) -> Self {
        let needed = len * size_of::<T>() + CACHE_LINE;
        let reused = scratch_pool::take(needed..=needed + needed / 2);
        let mut bytes = reused.unwrap_or_else(|| {
            let mut fresh = vec![0; needed];
            advise_huge_pages(&mut fresh);
            fresh
        });
        let start = bytes.as_ptr().addr().wrapping_neg() % CACHE_LINE;
        if cfg!(feature = "testing") {
            // NaN, so that tests notice a read of something never written.
            bytes.fill(0xff);
        }
        Self { bytes, start, len, element: PhantomData }
    }

    pub(crate) fn zeros(len: usize) -> Self {
        let mut scratch = Self::new(len);
        scratch.fill(T::zeroed());
        scratch
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        scratch_pool::give(std::mem::take(&mut self.bytes));
    }
}

impl<T: Pod> Deref for Scratch<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.bytes[self.start..][..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Scratch<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.bytes[self.start..][..self.len * size_of::<T>()])
    }
}
