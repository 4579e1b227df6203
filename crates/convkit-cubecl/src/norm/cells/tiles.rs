//! The second launch's grid: a cube takes a *tile*, which is some neighbouring vectors of some rows.
//!
//! A vector may hold values of several cells. So the cube keeps a table in shared memory, with an
//! entry for each cell that its tile touches.

use cubecl::prelude::*;

use crate::affine::{AFFINE_LEN, Affine};
use crate::argument::kernel_argument;
use crate::context::Context;
use crate::grid::UNITS;
use crate::streaming::{BURST_BYTES, steps_per_unit};
use crate::teams::Teams;
use crate::wide_divisor::{WideDivisor, div_rem, quotient};

/// A unit fills one entry of the table, and a tile that starts within a cell touches one more.
const MOST_CELLS: usize = UNITS - 1;
/// Short enough that the last cubes of a grid end together.
const USUAL_STEPS: usize = 16;

kernel_argument! {
    Tiling as TilingLaunch {
        rows: u32,
        row_vectors: u32,
        tile_rows: u32,
        /// Vectors of a tile in one row.
        tile_columns: WideDivisor,
        /// Tiles side by side.
        across: u32,
        count: u32,
        positions: WideDivisor,
        /// Neighbouring cells that share a mean.
        sharing: WideDivisor,
        /// One for each set that a tile may touch.
        teams: Teams,
    }
}

impl Tiling {
    /// Of `[rows, cells, positions]` in vectors of `width`, where each set has so many `shares`.
    pub(super) fn new(
        [rows, cells, positions]: [usize; 3],
        sharing: usize,
        width: usize,
        shares: usize,
        context: &Context,
    ) -> Self {
        let row_vectors = cells * positions / width;
        let burst_cells = BURST_BYTES / context.device.element.size();
        // A tile should read more than its cube merges.
        let merges = shares * burst_cells.div_ceil(positions).min(cells);
        let limits = [merges.div_ceil(UNITS), USUAL_STEPS];
        let vectors = UNITS * steps_per_unit(rows * row_vectors, limits, &context.tuning);

        // Narrow tiles have fewer sets to merge.
        let tile_cells = (vectors * width / (rows * positions)).clamp(burst_cells, MOST_CELLS);
        let tile_columns = (tile_cells * positions / width).min(vectors).min(row_vectors);
        let tile_rows = vectors / tile_columns;
        let across = row_vectors.div_ceil(tile_columns);
        let most_sets = (tile_columns * width - 1).div_ceil(sharing * positions) + 1;
        Self {
            rows: rows as u32,
            row_vectors: row_vectors as u32,
            tile_rows: tile_rows as u32,
            tile_columns: WideDivisor::new(tile_columns),
            across: across as u32,
            count: (across * rows.div_ceil(tile_rows)) as u32,
            positions: WideDivisor::new(positions),
            sharing: WideDivisor::new(sharing),
            teams: Teams::interleaved(UNITS / most_sets.min(cells / sharing).next_power_of_two()),
        }
    }
}

#[derive(CubeType, Clone, Copy)]
pub(super) struct Tile {
    pub first_row: u32,
    pub first_column: u32,
    /// Its rows times the columns of a whole tile. The last tile of a row may have fewer columns.
    pub slots: u32,
    pub first_cell: u32,
    pub cells: u32,
    pub first_set: u32,
    pub sets: u32,
}

#[cube]
pub(super) fn tile_of<N: Size>(tiling: Tiling, number: u32) -> Tile {
    let width = N::value() as u32;
    let columns = tiling.tile_columns.value;
    let first_row = number / tiling.across * tiling.tile_rows;
    let first_column = number % tiling.across * columns;
    let end_column = tiling.row_vectors.min(first_column + columns);
    let first_cell = quotient(first_column * width, tiling.positions);
    let last_cell = quotient(end_column * width - 1, tiling.positions);
    let first_set = quotient(first_cell, tiling.sharing);
    Tile {
        first_row,
        first_column,
        slots: tiling.tile_rows.min(tiling.rows - first_row) * columns,
        first_cell,
        cells: last_cell + 1 - first_cell,
        first_set,
        sets: quotient(last_cell, tiling.sharing) + 1 - first_set,
    }
}

/// The column of a slot, which may be past the row's end, and its place among all the vectors.
#[cube]
pub(super) fn locate_slot(tiling: Tiling, tile: Tile, slot: u32) -> (u32, usize) {
    let (row, offset) = div_rem(slot, tiling.tile_columns);
    let column = tile.first_column + offset;
    (column, ((tile.first_row + row) * tiling.row_vectors + column) as usize)
}

/// The entry of the table for one lane of a `column`.
#[cube]
pub(super) fn entry_of<N: Size>(
    tiling: Tiling,
    tile: Tile,
    column: u32,
    #[comptime] lane: usize,
) -> usize {
    let value = column * N::value() as u32 + comptime![lane as u32];
    (quotient(value, tiling.positions) - tile.first_cell) as usize
}

/// Which of the tile's sets holds the cell of this unit's entry.
#[cube]
pub(super) fn set_of_own_entry(tiling: Tiling, tile: Tile) -> usize {
    (quotient(tile.first_cell + UNIT_POS, tiling.sharing) - tile.first_set) as usize
}

/// An [`Affine`] as the table holds it.
pub(super) type Entry<A> = Vector<A, Const<AFFINE_LEN>>;

#[cube]
pub(super) fn packed<A: Float>(affine: &Affine<A>) -> Entry<A> {
    let mut entry = Vector::<A, Const<AFFINE_LEN>>::new(affine.mean);
    entry[1] = affine.factor;
    entry[2] = affine.gamma;
    entry[3] = affine.beta;
    entry
}

#[cube]
pub(super) fn unpacked<A: Float>(entry: Entry<A>) -> Affine<A> {
    Affine::<A> { mean: entry[0], factor: entry[1], gamma: entry[2], beta: entry[3] }
}
