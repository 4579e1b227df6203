//! A matrix times the windows of an image, without unfolding it: an implicit GEMM.
//!
//! All three passes of a convolution are this one [`Product`]. [`Kernel`] lists the ways to run it.

#![allow(unsafe_code)]

mod layout;
mod narrow;
mod tiled;
mod view;

use cubecl::prelude::*;

use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, units};
use crate::levels::{Levels, Runs};
use crate::shares::{Bias, Shares, Sum};
pub(crate) use layout::{GroupPitches, Phases, Product, Walk};
use narrow::Patch;
use tiled::Tile;
use view::Variant;

/// Which walk moves through the image's memory in order, so that neighbouring units should follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Contiguous {
    Columns,
    Depth,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kernel {
    /// Tiles in shared memory and registers. The general path.
    Tiled(Tile),
    /// A unit for each column, where a group has too few rows to share a tile: depthwise layers.
    ColumnPerUnit,
    /// The weight gradient of such layers: the units of a cube share out the sum.
    SumPerCube,
}

impl Kernel {
    fn select(product: &Product, contiguous: Contiguous) -> Self {
        match (product.rows as usize, contiguous) {
            (..=narrow::MOST_ROWS, Contiguous::Columns) => Self::ColumnPerUnit,
            (..=narrow::MOST_ROWS, Contiguous::Depth) => Self::SumPerCube,
            (rows, _) => Self::Tiled(Tile::select(rows, product.phase_columns(), contiguous)),
        }
    }

    /// The levels of a unit's sums, in a share of `terms`.
    fn levels(self, product: &Product, terms: usize, runs: Runs) -> Levels {
        match self {
            Self::Tiled(tile) => runs.levels(terms / tile.depth, tile.depth),
            Self::ColumnPerUnit => {
                let patch = Patch::of(product);
                let channels = (terms / product.phase_taps()).min(product.phase_terms()[0]);
                runs.levels(channels * patch.count_in_channel(product), patch.taps())
            }
            Self::SumPerCube => runs.levels(terms / UNITS, 1),
        }
    }
}

impl<R: Runtime> Gpu<R> {
    /// Computes `product` into `result`, and tells how.
    ///
    /// # Safety
    ///
    /// Every offset that `product` describes must lie inside its buffer.
    pub(crate) unsafe fn multiply(
        &self,
        product: &Product,
        contiguous: Contiguous,
        runs: Runs,
        [matrix, image]: [&Buffer; 2],
        bias: Option<Bias>,
        result: &Buffer,
    ) -> Kernel {
        let kernel = Kernel::select(product, contiguous);
        let rows = product.rows as usize;
        let columns = product.phase_columns();
        let terms = product.phase_terms().iter().product();
        // Rows and columns of a cube, terms in one of its steps, and units that share a sum.
        let (cube_rows, cube_columns, step, sharers) = match kernel {
            Kernel::Tiled(tile) => (tile.rows, tile.columns, tile.depth, 1),
            Kernel::ColumnPerUnit => (rows, UNITS, narrow::share_step(product), 1),
            Kernel::SumPerCube => (1, narrow::SUM_COLUMNS, UNITS, UNITS),
        };
        let row_tiles = rows.div_ceil(cube_rows);
        let column_tiles = columns.div_ceil(cube_columns);
        let share_cubes =
            row_tiles * column_tiles * product.groups as usize * product.phases.counts.volume();
        let shares = Shares::of(Sum {
            terms,
            step,
            runs: sharers,
            cubes: share_cubes,
            results: result.len(),
        });
        let variant = Variant {
            phased: product.phases.strides.volume() > 1,
            windowed: product.is_windowed(),
            contiguous,
            levels: kernel.levels(product, shares.terms, runs),
        };
        let share_terms = match kernel {
            Kernel::ColumnPerUnit => shares.terms / product.phase_taps(),
            Kernel::Tiled(_) | Kernel::SumPerCube => shares.terms,
        };

        self.in_shares(shares, result, bias, |parts, bias| {
            let grid = view::GridLaunch::new(
                row_tiles as u32,
                column_tiles as u32,
                (share_cubes * shares.count) as u32,
                share_terms as u32,
                result.len() as u32,
            );
            macro_rules! launch {
                ($($kernel:ident)::+, $units:expr $(, $option:expr)?) => {
                    // SAFETY: the kernels touch only offsets that `product` describes, which the
                    // caller vouches for, and `parts` holds a whole result for each share.
                    unsafe {
                        $($kernel)::+::launch_unchecked(
                            &self.client,
                            cubes(share_cubes * shares.count),
                            $units,
                            matrix.arg(),
                            image.arg(),
                            bias.map(Buffer::arg).into(),
                            parts.arg(),
                            product.arg(),
                            grid,
                            variant,
                            $($option,)?
                            [image.element(), self.accumulator, parts.element()],
                        )
                    }
                };
            }
            match kernel {
                Kernel::Tiled(tile) => {
                    launch!(tiled::tiled, CubeDim::new_1d(tile.units() as u32), tile)
                }
                Kernel::ColumnPerUnit => {
                    launch!(narrow::column_per_unit, units(), Patch::of(product))
                }
                Kernel::SumPerCube => launch!(narrow::sum_per_cube, units()),
            }
        });
        kernel
    }
}
