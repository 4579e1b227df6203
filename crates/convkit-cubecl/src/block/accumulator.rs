//! A worker's sums, and the step that adds to them: in registers, or on matrix units.

use cubecl::cmma::{Matrix, MatrixIdent, MatrixLayout};
use cubecl::prelude::*;

use super::blocking::{Blocking, Side, Terms};
use super::staging::Staging;
use super::totals::Totals;
use crate::grid::known_small;

/// Where a worker finds its items in a panel.
#[derive(CubeType)]
pub(crate) struct Items {
    /// Of each item, in vectors.
    pub starts: Array<u32>,
    /// Numbers from one position of a matrix to the next.
    #[cube(comptime)]
    pub matrix_pitch: usize,
}

#[cube]
impl Items {
    /// Those of the `worker` on this `side`, where neighbouring items lie `pitch` vectors apart.
    pub(crate) fn evenly(
        start: u32,
        worker: u32,
        #[comptime] side: Side,
        #[comptime] pitch: usize,
        #[comptime] matrix_pitch: usize,
    ) -> Items {
        let mut starts = Array::<u32>::new(comptime![side.items]);
        let first = known_small(start + worker * comptime![pitch as u32]);
        #[unroll]
        for item in 0..comptime![side.items] {
            starts[item] = first + comptime![(item * side.workers * pitch) as u32];
        }
        Items { starts, matrix_pitch }
    }
}

#[derive(CubeType)]
pub(crate) struct Accumulator<A: Float> {
    pub row_worker: u32,
    pub column_worker: u32,
    pub slice: u32,
    /// `[unit rows, unit columns]`: the terms since the last carry.
    run: Array<A>,
    /// The same for all that was carried.
    totals: Totals<A>,
    /// `[row items, column items]`, in place of the run.
    matrices: Sequence<Matrix<A>>,
    #[cube(comptime)]
    blocking: Blocking,
}

#[cube]
impl<A: Float> Accumulator<A> {
    pub(crate) fn new(#[comptime] staging: Staging) -> Accumulator<A> {
        let blocking = comptime![staging.blocking];
        let mut run = Array::<A>::new(comptime![blocking.unit_sums()]);
        #[unroll]
        for at in 0..comptime![blocking.unit_sums()] {
            run[at] = A::from_int(0);
        }
        let mut matrices = Sequence::<Matrix<A>>::new();
        if comptime![blocking.matrices.is_some()] {
            let units = comptime![blocking.matrices.unwrap()];
            #[unroll]
            for _ in 0..comptime![blocking.rows.items * blocking.columns.items] {
                matrices.push(Matrix::<A>::from_value(
                    MatrixIdent::Accumulator,
                    units.side,
                    units.side,
                    units.depth,
                    MatrixLayout::Undefined,
                    A::from_int(0),
                ));
            }
        }
        let worker = UNIT_POS / comptime![blocking.worker_units() as u32];
        let across = comptime![blocking.columns.workers as u32];
        let down = comptime![blocking.rows.workers as u32];
        Accumulator::<A> {
            row_worker: worker / across % down,
            column_worker: worker % across,
            slice: worker / across / down,
            run,
            totals: Totals::<A>::new(staging),
            matrices,
            blocking,
        }
    }

    /// Adds one step's terms, which lie so many vectors after the items' starts.
    pub(crate) fn multiply<F: Float, L: Size, R: Size>(
        &mut self,
        left: &SharedMemory<Vector<F, L>>,
        rows: &Items,
        left_shift: u32,
        right: &SharedMemory<Vector<F, R>>,
        columns: &Items,
        right_shift: u32,
    ) {
        let blocking = comptime![self.blocking];
        if comptime![blocking.matrices.is_some()] {
            let mut rights = Sequence::<Matrix<F>>::new();
            #[unroll]
            for column in 0..comptime![blocking.columns.items] {
                rights.push(matrix::<F, R>(right, columns, column, right_shift, false, blocking));
            }
            #[unroll]
            for row in 0..comptime![blocking.rows.items] {
                let factor = matrix::<F, L>(left, rows, row, left_shift, true, blocking);
                #[unroll]
                for column in 0..comptime![blocking.columns.items] {
                    let sum = self.matrices.index(comptime![row * blocking.columns.items + column]);
                    cmma::execute::<F, F, A, A>(&factor, rights.index(column), sum, sum);
                }
            }
        } else {
            let mut rights = Sequence::<A>::new();
            #[unroll]
            for column in 0..comptime![blocking.columns.items] {
                let item = right[(columns.starts[column] + right_shift) as usize];
                push_lanes::<F, A, R>(
                    &mut rights,
                    item,
                    comptime![blocking.item_lanes(blocking.columns)],
                );
            }
            #[unroll]
            for row in 0..comptime![blocking.rows.items] {
                let mut lefts = Sequence::<A>::new();
                let item = left[(rows.starts[row] + left_shift) as usize];
                push_lanes::<F, A, L>(
                    &mut lefts,
                    item,
                    comptime![blocking.item_lanes(blocking.rows)],
                );
                self.multiply_item(row, &lefts, &rights);
            }
        }
    }

    /// One item of rows, `[rows, terms]`, times all the unit's columns, `[columns, terms]`.
    fn multiply_item(
        &mut self,
        #[comptime] item: usize,
        lefts: &Sequence<A>,
        rights: &Sequence<A>,
    ) {
        let blocking = comptime![self.blocking];
        let terms = comptime![blocking.step_terms()];
        let columns = comptime![blocking.unit_columns()];
        let len = comptime![blocking.rows.item_len * columns];
        // A new value for each term, since every assignment slows CubeCL's compiler down.
        let mut sums = Sequence::<A>::new();
        #[unroll]
        for at in 0..len {
            sums.push(self.run[comptime![item * len + at]]);
        }
        #[unroll]
        for term in 0..terms {
            #[unroll]
            for at in 0..len {
                let left = *lefts.index(comptime![at / columns * terms + term]);
                let right = *rights.index(comptime![at % columns * terms + term]);
                let sum = fma(left, right, *sums.index(comptime![term * len + at]));
                sums.push(sum);
            }
        }
        #[unroll]
        for at in 0..len {
            self.run[comptime![item * len + at]] = *sums.index(comptime![terms * len + at]);
        }
    }

    /// Ends a run of terms. The last run must be ended too.
    pub(crate) fn carry(&mut self) {
        let blocking = comptime![self.blocking];
        if comptime![blocking.matrices.is_none()] {
            #[unroll]
            for at in 0..comptime![blocking.unit_sums()] {
                let total = self.totals.get(at) + self.run[at];
                self.totals.set(at, total);
                self.run[at] = A::from_int(0);
            }
        }
    }

    /// Deals the sums of matrices out to their planes' units. Every unit must call it, before [`Self::take_row`].
    pub(crate) fn finish(&mut self) {
        let blocking = comptime![self.blocking];
        if comptime![blocking.matrices.is_some()] {
            let units = comptime![blocking.matrices.unwrap()];
            let len = comptime![units.side * units.side];
            let item_rows = comptime![blocking.unit_item_rows()];
            let columns = comptime![blocking.columns.items];
            let mut exit = SharedMemory::<A>::new_aligned(comptime![blocking.exit_len()], 32usize);
            let start = UNIT_POS as usize / units.plane * len;
            let own = start + UNIT_POS as usize % units.plane;
            #[unroll]
            for matrix in 0..comptime![blocking.rows.items * columns] {
                sync_cube();
                cmma::store(
                    &mut exit.slice_mut(start, start + len),
                    self.matrices.index(matrix),
                    comptime![units.side as u32],
                    MatrixLayout::RowMajor,
                );
                sync_cube();
                #[unroll]
                for row in 0..item_rows {
                    let at = comptime![
                        (matrix / columns * item_rows + row) * columns + matrix % columns
                    ];
                    self.totals.set(at, exit[own + comptime![row * units.plane]]);
                }
            }
        }
    }

    /// The sums of one of this unit's rows. The rows must be taken in order, each once.
    pub(crate) fn take_row(&mut self, own: u32) -> Sequence<A> {
        self.totals.take_row(own)
    }

    /// Where one of this unit's rows is in the tile.
    pub(crate) fn row(&self, own: u32) -> u32 {
        let blocking = comptime![self.blocking];
        let item_rows = comptime![blocking.unit_item_rows() as u32];
        let first = item_start(self.row_worker, own / item_rows, comptime![blocking.rows]);
        // A plane's units lie over a matrix row by row, several rows at a time.
        let spread = comptime![blocking.rows.item_len as u32 / item_rows];
        let lane_row = UNIT_POS / comptime![blocking.columns.item_len as u32] % spread;
        first + own % item_rows * spread + lane_row
    }

    /// Where one of its columns is. Neighbouring units have neighbouring columns.
    pub(crate) fn column(&self, #[comptime] own: usize) -> u32 {
        let blocking = comptime![self.blocking];
        let item_columns = comptime![blocking.unit_item_columns()];
        let side = comptime![blocking.columns];
        let first = item_start(self.column_worker, comptime![(own / item_columns) as u32], side);
        let spread = comptime![(side.item_len / item_columns) as u32];
        first + comptime![(own % item_columns) as u32] + UNIT_POS % spread
    }
}

/// The first row or column of one of a worker's items.
#[cube]
pub(crate) fn item_start(worker: u32, item: u32, #[comptime] side: Side) -> u32 {
    (worker + item * comptime![side.workers as u32]) * comptime![side.item_len as u32]
}

/// Appends the first `lanes` of a `vector`.
#[cube]
fn push_lanes<F: Float, A: Float, N: Size>(
    numbers: &mut Sequence<A>,
    vector: Vector<F, N>,
    #[comptime] lanes: usize,
) {
    #[unroll]
    for lane in 0..lanes {
        numbers.push(A::cast_from(vector[lane]));
    }
}

/// Loads one item's matrix. In a panel, channels are always neighbours.
#[cube]
fn matrix<F: Float, N: Size>(
    panel: &SharedMemory<Vector<F, N>>,
    items: &Items,
    #[comptime] item: usize,
    shift: u32,
    #[comptime] is_left: bool,
    #[comptime] blocking: Blocking,
) -> Matrix<F> {
    let units = comptime![blocking.matrices.unwrap()];
    let ident = comptime![if is_left { MatrixIdent::A } else { MatrixIdent::B }];
    let sums_channels = comptime![blocking.terms != Terms::Positions];
    let layout = comptime![match is_left == sums_channels {
        true => MatrixLayout::RowMajor,
        false => MatrixLayout::ColMajor,
    }];
    let start = (items.starts[item] + shift) as usize;
    let pitch = comptime![items.matrix_pitch as u32];
    let values = panel.slice(start, panel.len());
    let matrix = Matrix::<F>::from_value(
        ident,
        units.side,
        units.side,
        units.depth,
        layout,
        F::cast_from(0.0f32),
    );
    cmma::load(&matrix, &values, pitch);
    matrix
}
