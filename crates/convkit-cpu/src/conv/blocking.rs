//! Cuts a correlation's result into blocks that fit the cache.

use std::array::from_fn;

pub(super) use super::correlation::Span;
use super::correlation::{Correlation, Dims, Layout, dot, volume};
use crate::parts::{even_part, unravel};
use crate::simd::Simd;

/// A grid of equal blocks of cells; those at the far edges are cut short.
pub(super) struct Blocking {
    /// Cells along each side of a block.
    pub size: Dims,
    counts: Dims,
    phases: Dims,
    result: Layout,
}

/// One block of the grid.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Block {
    pub first_cell: Dims,
    /// Result positions along each side.
    pub extent: Dims,
    /// Offset of the first position in channel 0 of the result.
    pub start: usize,
}

impl Blocking {
    /// Blocks of at most `cells` cells. Rows stay whole where they can; depth and height share the
    /// rest so that the halo is small.
    pub(super) fn new(correlation: &Correlation, cells: usize) -> Self {
        /// Split rows stay whole vectors, and whole cache lines.
        const ROW_UNIT: usize = 16;
        let all = correlation.cells();
        let cells = cells.max(1);
        let width = match even_part(all[3], cells) {
            width if width > ROW_UNIT => width.next_multiple_of(ROW_UNIT).min(all[3]),
            width => width,
        };
        let rows = (cells / width).max(1);
        let planes =
            if correlation.lines[1].kernel > 1 { (rows / 2).isqrt().clamp(1, all[1]) } else { 1 };
        let height = even_part(all[2], rows / planes);
        let depth = even_part(all[1], rows / height);
        let size = [even_part(all[0], rows / (height * depth)), depth, height, width];
        Self {
            size,
            counts: from_fn(|axis| all[axis].div_ceil(size[axis])),
            phases: correlation.phases(),
            result: correlation.result(),
        }
    }

    pub(super) fn len(&self) -> usize {
        volume(self.counts)
    }

    /// Rows of the result in a whole block.
    pub(super) fn result_rows(&self) -> usize {
        let extent =
            |axis: usize| (self.size[axis] * self.phases[axis]).min(self.result.lens[axis]);
        (0..3).map(extent).product()
    }

    /// Vectors that hold a block's cells when each row starts a new one.
    pub(super) fn row_vectors<S: Simd>(&self) -> usize {
        volume(self.size) / self.size[3] * self.size[3].div_ceil(S::LANES)
    }

    pub(super) fn block(&self, index: usize) -> Block {
        let place = unravel(index, self.counts);
        let first_cell: Dims = from_fn(|axis| place[axis] * self.size[axis]);
        let first: Dims = from_fn(|axis| first_cell[axis] * self.phases[axis]);
        let extent = from_fn(|axis| {
            (self.size[axis] * self.phases[axis]).min(self.result.lens[axis] - first[axis])
        });
        Block { first_cell, extent, start: dot(first, self.result.pitches) }
    }

    /// Cells of a block of `extent` positions that have a position in `phase`.
    pub(super) fn cells_in_phase(&self, extent: Dims, phase: Dims) -> Dims {
        from_fn(|axis| extent[axis].saturating_sub(phase[axis]).div_ceil(self.phases[axis]))
    }

    /// The longest spans that copy a block of `extent` between the result and a dense buffer.
    pub(super) fn spans(&self, extent: Dims) -> Vec<Span> {
        self.result.spans(extent)
    }
}

/// Tables that depend only on a block's extent, rebuilt when it changes.
pub(super) struct PerExtent<T>(Option<(Dims, T)>);

impl<T> PerExtent<T> {
    pub(super) fn new() -> Self {
        Self(None)
    }

    pub(super) fn get(&mut self, extent: Dims, build: impl FnOnce() -> T) -> &T {
        self.0.take_if(|(built_for, _)| *built_for != extent);
        &self.0.get_or_insert_with(|| (extent, build())).1
    }
}
