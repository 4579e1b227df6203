//! How a cube divides its tile of sums.
//!
//! A *worker* is a unit that multiplies in its registers, or a plane that drives matrix units.
//! It keeps the sums of a few *items* of rows times a few items of columns.

use cubecl::ir::StorageType;
use cubecl::prelude::CubeDim;

use super::search::halvings;
use crate::grid::UNITS;
use crate::matrix_units::MatrixUnits;

/// Of a cube that multiplies in registers: a warp for each of a multiprocessor's four schedulers.
pub(super) const USUAL_UNITS: usize = 128;
/// The same for a cube that drives matrix units.
const USUAL_PLANES: usize = 4;

/// The rows of a tile, or its columns. Neighbouring workers take neighbouring items.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Side {
    pub workers: usize,
    /// Of one worker.
    pub items: usize,
    /// Rows or columns in an item: one, a vector's worth, or a matrix's side.
    pub item_len: usize,
}

impl Side {
    /// At least `items` in all, shared evenly by `workers`.
    pub(crate) fn shared_by(workers: usize, items: usize, item_len: usize) -> Self {
        Self { workers, items: items.div_ceil(workers), item_len }
    }

    pub(crate) fn len(self) -> usize {
        self.workers * self.items * self.item_len
    }
}

/// What a sum runs over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Terms {
    /// The panels' channels, so many in a step. An item is made of positions.
    Channels(usize),
    /// The panels' positions, as in a weight's gradient. An item is a group of channels.
    Positions,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Blocking {
    /// Without them, the product is in registers.
    pub matrices: Option<MatrixUnits>,
    pub terms: Terms,
    pub rows: Side,
    pub columns: Side,
    /// Copies of the tile, each of which sums its own part of a stage. They fill a small tile's cube.
    pub slices: usize,
}

impl Blocking {
    pub(crate) fn worker_units(self) -> usize {
        self.matrices.map_or(1, |matrices| matrices.plane)
    }

    pub(crate) fn workers(self) -> usize {
        self.rows.workers * self.columns.workers * self.slices
    }

    pub(crate) fn units(self) -> usize {
        self.workers() * self.worker_units()
    }

    /// With more planes, only one cube would fit a multiprocessor's registers.
    pub(super) fn most_units(self) -> usize {
        self.matrices.map_or(UNITS, |matrices| USUAL_PLANES * matrices.plane)
    }

    /// The counts of slices worth trying, from the one that fills a usual cube down to one.
    pub(crate) fn slice_counts(self) -> impl Iterator<Item = usize> {
        let usual = if self.matrices.is_some() { USUAL_PLANES } else { USUAL_UNITS };
        halvings((usual / self.workers().next_power_of_two()).max(1))
    }

    pub(crate) fn cube_dim(self) -> CubeDim {
        CubeDim::new_1d(self.units() as u32)
    }

    /// The type in shared memory.
    pub(crate) fn factor(self, accumulator: StorageType) -> StorageType {
        self.matrices.map_or(accumulator, |matrices| matrices.factor)
    }

    /// The terms that one step adds to a sum.
    pub(crate) fn step_terms(self) -> usize {
        match self.terms {
            Terms::Channels(channels) => channels,
            Terms::Positions => self.matrices.map_or(1, |matrices| matrices.depth),
        }
    }

    /// The numbers that a unit multiplies of one item of this `side`, in one step.
    pub(super) fn item_lanes(self, side: Side) -> usize {
        side.item_len * self.step_terms()
    }

    /// Rows of one item whose totals a unit holds in the end.
    pub(super) fn unit_item_rows(self) -> usize {
        self.matrices.map_or(self.rows.item_len, |units| units.side * units.side / units.plane)
    }

    /// The same for columns.
    pub(super) fn unit_item_columns(self) -> usize {
        self.matrices.map_or(self.columns.item_len, |_| 1)
    }

    pub(crate) fn unit_rows(self) -> usize {
        self.rows.items * self.unit_item_rows()
    }

    pub(crate) fn unit_columns(self) -> usize {
        self.columns.items * self.unit_item_columns()
    }

    pub(super) fn unit_sums(self) -> usize {
        self.unit_rows() * self.unit_columns()
    }

    /// The sums that pass through shared memory on their way out of matrices.
    pub(super) fn exit_len(self) -> usize {
        self.matrices.map_or(0, |matrices| self.workers() * matrices.side * matrices.side)
    }

    /// About how many cycles a unit spends on one step.
    pub(super) fn step_cycles(self) -> usize {
        /// Of a product of two matrices.
        const MATRIX_CYCLES: usize = 6;
        let loads = self.rows.items + self.columns.items;
        match self.matrices {
            Some(_) => MATRIX_CYCLES * self.rows.items * self.columns.items + 2 * loads,
            None => self.unit_sums() * self.step_terms() + loads,
        }
    }
}
