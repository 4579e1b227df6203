//! Fetches memory into the cache ahead of its use.

#![allow(unsafe_code)]

use crate::parts::Area;

pub(crate) const CACHE_LINE: usize = 64;

/// Elements ahead that a stream is fetched, so that memory stays busy during the arithmetic.
pub(crate) const LOOKAHEAD: usize = 1024;

/// Starts fetching `len` elements from `values[at]` into the cache. Any range is harmless.
#[inline(always)]
pub(crate) fn prefetch<T>(values: *const [T], at: usize, len: usize) {
    let first = values.cast::<T>().wrapping_add(at).cast::<i8>();
    for line in 0..(len * size_of::<T>()).div_ceil(CACHE_LINE) {
        prefetch_line(first.wrapping_add(line * CACHE_LINE));
    }
}

#[inline(always)]
pub(crate) fn prefetch_line(_address: *const i8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(_address);
    }
}

/// Starts fetching one line into the first-level cache. Stores that miss it would wait in turn.
#[inline(always)]
pub(crate) fn prefetch_near<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch_line`.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// Rows of memory that are prefetched a little at a time, so that the wait hides behind arithmetic.
#[derive(Default)]
pub(crate) struct Prefetcher {
    row: *const i8,
    rows_left: usize,
    row_bytes: usize,
    pitch_bytes: usize,
    fetched: usize,
}

impl Prefetcher {
    /// For `area` of the tensor that starts at `tensor`. Any area is harmless.
    pub(crate) fn new<T>(tensor: *const T, area: Area) -> Self {
        Self {
            row: tensor.wrapping_add(area.start).cast(),
            rows_left: area.rows,
            row_bytes: area.len * size_of::<T>(),
            pitch_bytes: area.pitch * size_of::<T>(),
            fetched: 0,
        }
    }

    /// Starts fetching the next `bytes`, if any are left.
    #[inline(always)]
    pub(crate) fn fetch(&mut self, bytes: usize) {
        if self.rows_left > 0 {
            for line in 0..bytes.div_ceil(CACHE_LINE) {
                prefetch_line(self.row.wrapping_add(self.fetched + line * CACHE_LINE));
            }
            self.fetched += bytes;
            if self.fetched >= self.row_bytes {
                self.row = self.row.wrapping_add(self.pitch_bytes);
                self.rows_left -= 1;
                self.fetched = 0;
            }
        }
    }
}
