//! Products with so few rows in a group that a tile would share nothing: depthwise layers, heads,
//! and a stem's input gradient. Neighbouring windows meet in the cache instead.

use cubecl::prelude::*;

use super::layout::Product;
use super::view::{Address, Grid, Variant, View, digits};
use crate::epilogue::{Epilogue, Results, bias_of, finish};
use crate::grid::{UNITS, read_if, sum_across_units};
use crate::levels::Sums;
use crate::tuning::Tuning;

/// Columns of one cube of [`sum_per_cube`]: a divisor of 3x3 taps.
pub(super) const SUM_COLUMNS: usize = 9;

/// The rows and taps that [`column_per_unit`] unrolls, so that many loads are in flight at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Patch {
    rows: usize,
    height: usize,
    width: usize,
}

impl Patch {
    pub(super) fn of(product: &Product, tuning: &Tuning) -> Self {
        let side = tuning.narrow_patch_side;
        let [_, _, height, width] =
            product.phase_terms().map(|taps| taps.div_ceil(taps.div_ceil(side)));
        Self { rows: product.rows as usize, height, width }
    }

    pub(super) fn taps(self) -> usize {
        self.height * self.width
    }

    /// How many patches cover the kernel of one channel.
    pub(super) fn count_in_channel(self, product: &Product) -> usize {
        let [_, depth, height, width] = product.phase_terms();
        depth * height.div_ceil(self.height) * width.div_ceil(self.width)
    }
}

/// A unit sums all the rows of one column over one split of the channels.
#[cube(launch_unchecked)]
pub(super) fn column_per_unit<E: Float, A: Float, O: Float>(
    matrix: &Array<E>,
    image: &Array<E>,
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    product: &Product,
    grid: &Grid,
    #[comptime] variant: Variant,
    #[comptime] patch: Patch,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let view = View::new(product, grid, variant);
    let column = view.column_tile * CUBE_DIM + UNIT_POS;
    if CUBE_POS as u32 >= grid.cubes || column >= view.columns {
        terminate!();
    }
    let rows = comptime![patch.rows];
    let mut sums = Sums::<A>::new(rows, comptime![variant.levels]);
    let lens = view.depth_lens;
    let window = view.column_address(column);
    for channel in view.first_term..view.end_term.min(lens[0]) {
        for z in 0..lens[1] {
            for first_y in range_stepped(0u32, lens[2], comptime![patch.height as u32]) {
                for first_x in range_stepped(0u32, lens[3], comptime![patch.width as u32]) {
                    #[unroll]
                    for tap in 0..comptime![patch.taps()] {
                        let y = first_y + comptime![(tap / patch.width) as u32];
                        let x = first_x + comptime![(tap % patch.width) as u32];
                        let term = digits(channel, z, y, x);
                        let wanted = y < lens[2] && x < lens[3];
                        let value =
                            view.read::<E, A>(image, window + view.term_address(term), wanted);
                        let offset = view.matrix_offset(term);
                        #[unroll]
                        for row in 0..rows {
                            let weight = read_if::<E, A>(
                                matrix,
                                offset + row as u32 * product.matrix_row_pitch,
                                wanted,
                            );
                            sums.add_product(row, weight, value);
                        }
                    }
                    sums.end_step();
                }
            }
        }
    }
    let offset = view.result_offset(column);
    #[unroll]
    for row in 0..rows {
        let at = offset + row as u32 * product.result_row_pitch;
        let bias = bias_of::<O, A>(&epilogue.bias, view.channel + row as u32);
        finish::<A, O>(epilogue, results, at as usize, sums.total(row), bias);
    }
}

/// The units of a cube each take some terms of a few columns of one row.
#[cube(launch_unchecked)]
pub(super) fn sum_per_cube<E: Float, A: Float, O: Float>(
    matrix: &Array<E>,
    image: &Array<E>,
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    product: &Product,
    grid: &Grid,
    #[comptime] variant: Variant,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    if CUBE_POS as u32 >= grid.cubes {
        terminate!();
    }
    let view = View::new(product, grid, variant);
    let row = view.row_tile;
    let first_column = view.column_tile * comptime![SUM_COLUMNS as u32];
    let mut addresses = Array::<Address>::new(SUM_COLUMNS);
    let mut sums = Sums::<A>::new(SUM_COLUMNS, comptime![variant.levels]);
    #[unroll]
    for i in 0..SUM_COLUMNS {
        addresses[i] = view.column_address(first_column + i as u32);
    }

    let step = view.term(CUBE_DIM);
    let mut term = view.term(view.first_term + UNIT_POS);
    for _ in range_stepped(view.first_term + UNIT_POS, view.end_term, CUBE_DIM) {
        let factor = A::cast_from(
            matrix[(view.matrix_offset(term) + row * product.matrix_row_pitch) as usize],
        );
        let address = view.term_address(term);
        #[unroll]
        for i in 0..SUM_COLUMNS {
            sums.add_product(i, factor, view.read::<E, A>(image, address + addresses[i], true));
        }
        sums.end_step();
        term = view.advance(term, step);
    }

    let mut totals = SharedMemory::<A>::new(comptime![SUM_COLUMNS * UNITS]);
    #[unroll]
    for i in 0..SUM_COLUMNS {
        totals[i * UNITS + UNIT_POS as usize] = sums.total(i);
    }
    sum_across_units(&mut totals, SUM_COLUMNS);
    if (UNIT_POS as usize) < SUM_COLUMNS && first_column + UNIT_POS < view.columns {
        let bias = bias_of::<O, A>(&epilogue.bias, view.channel + row);
        let at = view.result_offset(first_column + UNIT_POS) + row * product.result_row_pitch;
        finish::<A, O>(epilogue, results, at as usize, totals[UNIT_POS as usize * UNITS], bias);
    }
}
