//! The general product: a tile for each cube, and a smaller one in each unit's registers.
//!
//! Both operands pass through shared memory as vectors of four, and the next slice is fetched from
//! global memory while this one is multiplied. A vector's four columns lie a quarter of the tile
//! apart, so neighbouring units read and write neighbouring addresses.

use cubecl::prelude::*;

use super::layout::{Contiguous, Product};
use super::view::{Address, Grid, Variant, View};
use crate::epilogue::{Epilogue, Results, bias_of, finish};
use crate::grid::read_if;
use crate::levels::Sums;
use crate::tile::Tile;

type Four<A> = Vector<A, Const<4>>;

#[cube(launch_unchecked)]
pub(super) fn tiled<E: Float, A: Float, O: Float>(
    matrix: &Array<E>,
    image: &Array<E>,
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    product: &Product,
    grid: &Grid,
    #[comptime] variant: Variant,
    #[comptime] tile: Tile,
    #[define(E, A, O)] _types: [StorageType; 3],
) {
    let view = View::new(product, grid, variant);
    let first_row = view.row_tile * comptime![tile.rows as u32];
    let first_column = view.column_tile * comptime![tile.columns as u32];
    if CUBE_POS as u32 >= grid.cubes || first_column >= view.columns {
        terminate!();
    }

    // Sizes in vectors. One more in each pitch spreads a slice's terms over the memory banks.
    let row_fours = comptime![tile.rows / 4];
    let column_fours = comptime![tile.columns / 4];
    let mut matrix_slice = SharedMemory::<Four<A>>::new(comptime![tile.depth * (row_fours + 1)]);
    let mut image_slice = SharedMemory::<Four<A>>::new(comptime![tile.depth * (column_fours + 1)]);

    // Each unit fetches one term of each operand, for every `fetchers`th vector.
    let unit = UNIT_POS as usize;
    let fetchers = comptime![tile.units() / tile.depth];
    let matrix_fetches = comptime![row_fours.div_ceil(fetchers)];
    let image_fetches = comptime![column_fours / fetchers];
    let matrix_term = unit % tile.depth;
    let matrix_four = unit / tile.depth;
    let along_depth = comptime![variant.contiguous == Contiguous::Depth];
    let image_term = if along_depth { matrix_term } else { unit / fetchers };
    let image_four = if along_depth { matrix_four } else { unit % fetchers };

    let mut row_offsets = Array::<u32>::new(comptime![4 * matrix_fetches]);
    #[unroll]
    for i in 0..comptime![4 * matrix_fetches] {
        let row = first_row + (4 * matrix_four + comptime![i / 4 * 4 * fetchers + i % 4]) as u32;
        row_offsets[i] = row.min(product.rows - 1) * product.matrix_row_pitch;
    }
    let mut column_addresses = Array::<Address>::new(comptime![4 * image_fetches]);
    #[unroll]
    for i in 0..comptime![4 * image_fetches] {
        let column = image_four + comptime![i / 4 * fetchers + i % 4 * column_fours];
        column_addresses[i] = view.column_address(first_column + column as u32);
    }

    let unit_row_fours = comptime![tile.unit_rows / 4];
    let unit_column_fours = comptime![tile.unit_columns / 4];
    let across = comptime![tile.columns / tile.unit_columns];
    let own_row_four = unit / across * unit_row_fours;
    let own_column_four = unit % across;
    let sum_count = comptime![tile.unit_rows * unit_column_fours];
    let mut sums = Sums::<Four<A>>::new(sum_count, comptime![variant.levels]);

    let slice_terms = comptime![tile.depth as u32];
    let step = view.term(slice_terms.runtime());
    let mut matrix_digits = view.term(view.first_term + matrix_term as u32);
    let mut image_digits = view.term(view.first_term + image_term as u32);
    let mut next_matrix = Array::<Four<A>>::new(matrix_fetches);
    let mut next_image = Array::<Four<A>>::new(image_fetches);

    // One more round than there are slices: the first only fetches, and the last fetches zeros.
    for first in range_stepped(view.first_term, view.end_term + slice_terms, slice_terms) {
        let offset = view.matrix_offset(matrix_digits);
        let wanted = first + (matrix_term as u32) < view.end_term;
        #[unroll]
        for fetch in 0..matrix_fetches {
            let mut four = Four::<A>::empty();
            #[unroll]
            for lane in 0..4usize {
                four[lane] = read_if::<E, A>(
                    matrix,
                    offset + row_offsets[comptime![4 * fetch + lane]],
                    wanted,
                );
            }
            next_matrix[fetch] = four;
        }
        let address = view.term_address(image_digits);
        let wanted = first + (image_term as u32) < view.end_term;
        #[unroll]
        for fetch in 0..image_fetches {
            let mut four = Four::<A>::empty();
            #[unroll]
            for lane in 0..4usize {
                four[lane] = view.read::<E, A>(
                    image,
                    address + column_addresses[comptime![4 * fetch + lane]],
                    wanted,
                );
            }
            next_image[fetch] = four;
        }
        matrix_digits = view.advance(matrix_digits, step);
        image_digits = if along_depth { matrix_digits } else { view.advance(image_digits, step) };

        if first > view.first_term {
            multiply_slices(
                &matrix_slice,
                &image_slice,
                &mut sums,
                own_row_four,
                own_column_four,
                tile,
            );
            sums.end_step();
        }

        sync_cube();
        #[unroll]
        for fetch in 0..matrix_fetches {
            let four = matrix_four + fetch * fetchers;
            if comptime![row_fours.is_multiple_of(fetchers)] || four < row_fours {
                matrix_slice[matrix_term * comptime![row_fours + 1] + four] = next_matrix[fetch];
            }
        }
        #[unroll]
        for fetch in 0..image_fetches {
            image_slice[image_term * comptime![column_fours + 1] + image_four + fetch * fetchers] =
                next_image[fetch];
        }
        sync_cube();
    }

    let own_row = first_row + 4 * own_row_four as u32;
    let mut biases = Array::<A>::new(tile.unit_rows);
    #[unroll]
    for row in 0..tile.unit_rows {
        biases[row] = bias_of::<O, A>(&epilogue.bias, view.channel + own_row + row as u32);
    }
    #[unroll]
    for i in 0..tile.unit_columns {
        let column = first_column
            + (own_column_four + comptime![i / 4 * across + i % 4 * column_fours]) as u32;
        if column < view.columns {
            let offset = view.result_offset(column);
            #[unroll]
            for row in 0..tile.unit_rows {
                if own_row + (row as u32) < product.rows {
                    let four = sums.total(comptime![row * unit_column_fours + i / 4]);
                    let at = offset + (own_row + row as u32) * product.result_row_pitch;
                    let lane = comptime![i % 4];
                    let sum = four[lane];
                    finish::<A, O>(epilogue, results, at as usize, sum, biases[row]);
                }
            }
        }
    }
}

#[cube]
fn multiply_slices<A: Float>(
    matrix: &SharedMemory<Four<A>>,
    image: &SharedMemory<Four<A>>,
    sums: &mut Sums<Four<A>>,
    own_row_four: usize,
    own_column_four: usize,
    #[comptime] tile: Tile,
) {
    let column_fours = comptime![tile.unit_columns / 4];
    let across = comptime![tile.columns / tile.unit_columns];
    #[unroll]
    for term in 0..tile.depth {
        let mut columns = Array::<Four<A>>::new(column_fours);
        #[unroll]
        for four in 0..column_fours {
            columns[four] =
                image[own_column_four + comptime![term * (tile.columns / 4 + 1) + four * across]];
        }
        #[unroll]
        for row_four in 0..comptime![tile.unit_rows / 4] {
            let rows = matrix[own_row_four + comptime![term * (tile.rows / 4 + 1) + row_four]];
            #[unroll]
            for i in 0..comptime![4 * column_fours] {
                let lane = comptime![i / column_fours];
                let row = Four::<A>::new(rows[lane]);
                let at = comptime![4 * row_four * column_fours + i];
                sums.add_product(at, row, columns[comptime![i % column_fours]]);
            }
        }
    }
}
