//! Lists of offsets that know their largest, so that one check covers a whole microkernel.

#![allow(unsafe_code)]

use std::ops::Range;

/// A list of offsets.
///
/// # Safety
///
/// `at(i) <= bound()` for every `i < len()`.
pub(crate) unsafe trait Index: Copy {
    fn len(self) -> usize;
    fn at(self, i: usize) -> usize;
    fn bound(self) -> usize;

    /// # Safety
    ///
    /// `i < len()`.
    #[inline(always)]
    unsafe fn at_unchecked(self, i: usize) -> usize {
        self.at(i)
    }
}

/// `0, step, 2 * step, ..`, `len` of them.
#[derive(Clone, Copy)]
pub(crate) struct Strided {
    pub len: usize,
    pub step: usize,
}

// SAFETY: the last offset is the largest, and `bound` saturates where `at` could wrap.
unsafe impl Index for Strided {
    #[inline(always)]
    fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    fn at(self, i: usize) -> usize {
        i * self.step
    }

    #[inline(always)]
    fn bound(self) -> usize {
        self.len.saturating_sub(1).saturating_mul(self.step)
    }
}

/// Any offsets.
pub(crate) struct Table {
    offsets: Vec<usize>,
    /// The largest offset up to each entry.
    bounds: Vec<usize>,
}

/// Consecutive entries of a [`Table`].
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    offsets: &'a [usize],
    bound: usize,
}

impl Table {
    pub(crate) fn all(&self) -> Listed<'_> {
        self.first(self.offsets.len())
    }

    pub(crate) fn first(&self, len: usize) -> Listed<'_> {
        self.part(0..len)
    }

    pub(crate) fn part(&self, entries: Range<usize>) -> Listed<'_> {
        let bound = self.bounds[..entries.end].last().copied().unwrap_or(0);
        Listed { offsets: &self.offsets[entries], bound }
    }
}

impl FromIterator<usize> for Table {
    fn from_iter<I: IntoIterator<Item = usize>>(offsets: I) -> Self {
        let offsets: Vec<usize> = offsets.into_iter().collect();
        let mut largest = 0;
        let bounds = offsets
            .iter()
            .map(|&offset| {
                largest = offset.max(largest);
                largest
            })
            .collect();
        Self { offsets, bounds }
    }
}

// SAFETY: `bound` is the largest offset up to the last of these, and a table does not change after `from_iter`.
unsafe impl Index for Listed<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        self.offsets.len()
    }

    #[inline(always)]
    fn at(self, i: usize) -> usize {
        self.offsets[i]
    }

    #[inline(always)]
    unsafe fn at_unchecked(self, i: usize) -> usize {
        // SAFETY: the caller's contract.
        unsafe { *self.offsets.get_unchecked(i) }
    }

    #[inline(always)]
    fn bound(self) -> usize {
        self.bound
    }
}

/// Row numbers times a row's length.
#[derive(Clone, Copy)]
pub(crate) struct Gathered<'a> {
    rows: &'a [u32],
    pitch: usize,
    bound: usize,
}

impl<'a> Gathered<'a> {
    pub(crate) fn new(rows: &'a [u32], pitch: usize) -> Self {
        let last = rows.iter().copied().fold(0, u32::max);
        Self { rows, pitch, bound: pitch.saturating_mul(last as usize) }
    }
}

// SAFETY: `new` takes `bound` from the largest row, and saturates where `at` could wrap.
unsafe impl Index for Gathered<'_> {
    #[inline(always)]
    fn len(self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    fn at(self, i: usize) -> usize {
        self.rows[i] as usize * self.pitch
    }

    #[inline(always)]
    fn bound(self) -> usize {
        self.bound
    }
}

/// A matrix whose entry `(i, k)` starts at `data[outer.at(i) + depth.at(k)]`.
///
/// With window origins as one list and taps as the other, this is the unfolded image, never stored.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<'a, T, O, D> {
    pub data: &'a [T],
    pub outer: O,
    pub depth: D,
}

impl<T, O: Index, D: Index> Matrix<'_, T, O, D> {
    /// Panics unless `width` elements can be read at every entry.
    #[inline(always)]
    pub(crate) fn assert_readable(&self, width: usize) {
        let end = self.outer.bound().saturating_add(self.depth.bound()).saturating_add(width);
        assert!(end <= self.data.len(), "a matrix reaches past its buffer");
    }
}
