//! Cuts a result into lines that all take the same permutes.
//!
//! A line is a row. Where rows are short it is a whole slice or plane, so that vectors stay full.

use std::ops::Range;

use crate::float::Float;
use crate::parallel::Workers;
use crate::parts::{blocks, unravel};

/// A longer line repays what it costs to begin.
const SHORT_LINE: usize = 96;
/// The most permutes of a line of several rows, which must stay in the cache.
const MOST_STEPS: usize = 4096;
/// Lanes that share a permute at least, in a row that has so many results.
const FEWEST_LANES: usize = 4;
/// The fewest lines that repay working out the permutes of several rows.
const FEWEST_LINES: usize = 48;
/// The most results of a row that one task computes.
const BLOCK: usize = 1024;

/// What each result reads along each of depth, height and width.
pub(crate) trait Terms<T> {
    /// The tag of a term of no axis.
    const NO_TAG: T;

    /// The tag of a term of two axes, given theirs.
    fn join(outer: T, inner: T) -> T;

    /// Calls `visit` with each source of `target` along `axis`, and its tag: a weight, or a tap's number.
    fn for_each(&self, axis: usize, target: usize, visit: impl FnMut(usize, T));
}

#[derive(Clone, Copy)]
pub(crate) struct Lines {
    planes: usize,
    sources: [usize; 3],
    targets: [usize; 3],
    /// The axes that are not within a line: 2 if it is a row, and 0 if it is a plane.
    pub outer_axes: usize,
}

/// A line's plane, and its place along the outer axes.
#[derive(Clone, Copy)]
pub(crate) struct Place([usize; 3]);

impl Lines {
    /// Lines that are rows. The two sizes are those of the input and of the result.
    pub(crate) fn rows(planes: usize, [sources, targets]: [[usize; 3]; 2]) -> Self {
        Self { planes, sources, targets, outer_axes: 2 }
    }

    /// `most_terms` has the most terms of a result along each axis whose stride is small enough.
    pub(crate) fn new(
        planes: usize,
        [sources, targets]: [[usize; 3]; 2],
        most_terms: [Option<usize>; 3],
    ) -> Option<Self> {
        let mut lines = Self::rows(planes, [sources, targets]);
        let mut terms = most_terms[2]?.saturating_mul(targets[2]);
        for axis in [1, 0] {
            let Some(along) = most_terms[axis] else { break };
            terms = terms.saturating_mul(along * targets[axis]);
            let longer = Self { outer_axes: axis, ..lines };
            let steps = terms / targets[2].min(FEWEST_LANES);
            if lines.len() > SHORT_LINE || steps > MOST_STEPS || longer.count() < FEWEST_LINES {
                break;
            }
            lines = longer;
        }
        Some(lines)
    }

    pub(crate) fn count(&self) -> usize {
        self.planes * self.targets[..self.outer_axes].iter().product::<usize>()
    }

    /// Results in a line.
    pub(crate) fn len(&self) -> usize {
        self.targets[self.outer_axes..].iter().product()
    }

    /// Entries of the input's line.
    pub(crate) fn source_len(&self) -> usize {
        self.sources[self.outer_axes..].iter().product()
    }

    /// The most results of a line in one task.
    pub(crate) fn block(&self) -> usize {
        if self.outer_axes == 2 { self.len().min(BLOCK) } else { self.len() }
    }

    /// A bound on the permutes of one block, given one on a result's terms along the width.
    pub(crate) fn block_steps(&self, terms: usize) -> usize {
        if self.outer_axes == 2 { self.block().div_ceil(FEWEST_LANES) * terms } else { MOST_STEPS }
    }

    /// The columns and the lines of each task. Those with the same columns follow one another.
    pub(crate) fn tasks(
        &self,
        workers: Workers,
    ) -> impl ExactSizeIterator<Item = [Range<usize>; 2]> {
        let block_tasks = workers.balanced_tasks().div_ceil(self.len().div_ceil(self.block()));
        blocks([self.len(), self.count()], [self.block(), self.count().div_ceil(block_tasks)])
    }

    fn outer_lens(&self) -> [usize; 3] {
        let outer = |axis: usize| if axis < self.outer_axes { self.targets[axis] } else { 1 };
        [self.planes, outer(0), outer(1)]
    }

    /// The places of the lines from `first` on, without a division for each.
    #[inline(always)]
    pub(crate) fn places_from(&self, first: usize) -> impl Iterator<Item = Place> {
        let [_, depth, height] = self.outer_lens();
        let next = move |&Place([plane, z, y]): &Place| {
            Some(Place(match (z + 1 < depth, y + 1 < height) {
                (_, true) => [plane, z, y + 1],
                (true, false) => [plane, z + 1, 0],
                (false, false) => [plane + 1, 0, 0],
            }))
        };
        std::iter::successors(Some(Place(unravel(first, self.outer_lens()))), next)
    }

    /// Calls `visit` with the start and the tag of each line of the input that one line reads.
    #[inline(always)]
    pub(crate) fn for_each_source<T: Float, A: Terms<T>>(
        &self,
        terms: &A,
        Place([plane, z, y]): Place,
        mut visit: impl FnMut(usize, T),
    ) {
        let [depth, height, width] = self.sources;
        if self.outer_axes == 0 {
            return visit(plane * depth * height * width, A::NO_TAG);
        }
        terms.for_each(
            0,
            z,
            #[inline(always)]
            |slice, outer| {
                let first_row = (plane * depth + slice) * height;
                if self.outer_axes == 1 {
                    return visit(first_row * width, outer);
                }
                terms.for_each(
                    1,
                    y,
                    #[inline(always)]
                    |row, tag| visit((first_row + row) * width, A::join(outer, tag)),
                );
            },
        );
    }

    /// Appends the terms of one `column` within a line of the input, in row-major order.
    pub(super) fn list_terms<T: Float, A: Terms<T>>(
        &self,
        terms: &A,
        column: usize,
        list: &mut Vec<(usize, T)>,
    ) {
        let [_, height, width] = self.sources;
        let mut along_width = |row: usize, outer: T, x: usize| {
            terms.for_each(2, x, |source, tag| {
                list.push((row * width + source, A::join(outer, tag)))
            });
        };
        if self.outer_axes == 2 {
            return along_width(0, A::NO_TAG, column);
        }
        let [z, y, x] = unravel(column, self.targets);
        let mut within_slice = |slice: usize, outer: T| {
            terms.for_each(1, y, |row, tag| {
                along_width(slice * height + row, A::join(outer, tag), x)
            });
        };
        if self.outer_axes == 1 {
            within_slice(0, A::NO_TAG)
        } else {
            terms.for_each(0, z, within_slice)
        }
    }
}
