//! A box of positions, and the values that two boxes have in common.

use std::array::from_fn;
use std::ops::Range;

/// A box of positions, whose values are stored with the last axis fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region<const N: usize> {
    /// Negative where the box starts in the padding.
    pub start: [isize; N],
    /// Along each axis.
    pub size: [usize; N],
}

impl<const N: usize> Region<N> {
    /// The number of its positions.
    pub fn volume(&self) -> usize {
        self.size.iter().product()
    }

    /// The position after the last one along an axis.
    pub fn end(&self, axis: usize) -> isize {
        self.start[axis] + self.size[axis] as isize
    }

    /// The positions that lie in both. There may be none.
    #[must_use]
    pub fn shared_with(&self, other: &Self) -> Self {
        let start: [isize; N] = from_fn(|axis| self.start[axis].max(other.start[axis]));
        let len = |axis| (self.end(axis).min(other.end(axis)) - start[axis]).max(0) as usize;
        Self { start, size: from_fn(len) }
    }

    /// For each line of shared positions along the last axis, its place among the values of either.
    pub(super) fn shared_lines(&self, other: &Self) -> impl Iterator<Item = [Range<usize>; 2]> {
        let shared = self.shared_with(other);
        let len = shared.size[N - 1];
        (0..shared.volume()).step_by(len.max(1)).map(move |first| {
            let position = shared.position(first);
            [self.index_of(position), other.index_of(position)].map(|index| index..index + len)
        })
    }

    pub(super) fn position(&self, mut index: usize) -> [isize; N] {
        let mut position = self.start;
        for axis in (0..N).rev() {
            position[axis] += (index % self.size[axis]) as isize;
            index /= self.size[axis];
        }
        position
    }

    fn index_of(&self, position: [isize; N]) -> usize {
        let offset = |axis: usize| (position[axis] - self.start[axis]) as usize;
        (0..N).fold(0, |index, axis| index * self.size[axis] + offset(axis))
    }
}
