//! Temporary buffers, kept between calls because fresh pages cost more than small kernels do.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytemuck::Pod;

use crate::allocator::advise_huge_pages;
use crate::effects::Effect;

/// The most that stays allocated while no kernel runs.
const IDLE_BYTES: usize = 32 << 20;
const CACHE_LINE: usize = 64;

/// Oldest first.
static IDLE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// A slice that starts on a cache line and holds arbitrary values.
pub(crate) struct Scratch<T> {
    bytes: Vec<u8>,
    start: usize,
    len: usize,
    element: PhantomData<T>,
}

fn idle() -> MutexGuard<'static, Vec<Vec<u8>>> {
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Frees the scratch that the kernels keep between calls.
pub fn release_scratch() {
    *idle() = Vec::new();
}

impl<T: Pod> Scratch<T> {
    pub(crate) fn new(len: usize) -> Self {
        let needed = len * size_of::<T>() + CACHE_LINE;
        let reused = {
            let mut idle = idle();
            let fitting = idle
                .iter()
                .rposition(|bytes| (needed..=needed + needed / 2).contains(&bytes.len()));
            fitting.map(|i| idle.remove(i))
        };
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
        /// Bounds the search in `new`.
        const IDLE_BUFFERS: usize = 256;
        if self.bytes.len() <= IDLE_BYTES && Effect::ScratchPool.is_on() {
            let mut idle = idle();
            idle.push(std::mem::take(&mut self.bytes));
            while idle.len() > IDLE_BUFFERS || idle.iter().map(Vec::len).sum::<usize>() > IDLE_BYTES
            {
                idle.remove(0);
            }
        }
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
