//! Picks a product's tile, its grid and its split-K, and launches it.

#![allow(unsafe_code)]

use cubecl::prelude::*;

use super::layout::{Contiguous, Product};
use super::tiled;
use super::view::{Grid, Variant};
use crate::allocation::Allocation;
use crate::context::Device;
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::cubes;
use crate::levels::Runs;
use crate::split_k::{Reduction, SplitK};
use crate::tile::{Tile, Tiles};
use crate::tuning::Tuning;

fn select_tile(product: &Product, contiguous: Contiguous, tiles: &Tiles) -> Tile {
    let rows = product.rows as usize;
    match contiguous {
        _ if product.phase_columns() <= tiles.few_columns.columns => tiles.few_columns,
        _ if rows <= tiles.fewest_rows.rows => tiles.fewest_rows,
        _ if rows <= tiles.few_rows.rows => tiles.few_rows,
        Contiguous::Depth => tiles.along_depth,
        Contiguous::Columns => tiles.along_columns,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ProductPlan {
    product: Product,
    tile: Tile,
    split_k: SplitK,
    grid: Grid,
    variant: Variant,
}

impl ProductPlan {
    pub(crate) fn new(
        product: Product,
        contiguous: Contiguous,
        runs: Runs,
        tuning: &Tuning,
    ) -> Self {
        let tile = select_tile(&product, contiguous, &tuning.tiles);
        let row_tiles = (product.rows as usize).div_ceil(tile.rows);
        let column_tiles = product.phase_columns().div_ceil(tile.columns);
        let split_cubes =
            row_tiles * column_tiles * product.groups as usize * product.phases.counts.volume();
        let reduction = Reduction {
            terms: product.phase_terms().iter().product(),
            step: tile.depth,
            units: 1,
            cubes: split_cubes,
            results: product.result_len(),
        };
        let split_k = SplitK::new(reduction, tuning);
        let grid = Grid {
            row_tiles: row_tiles as u32,
            column_tiles: column_tiles as u32,
            cubes: (split_cubes * split_k.splits) as u32,
            split_terms: split_k.terms as u32,
            result_len: product.result_len() as u32,
        };
        let variant = Variant {
            phased: product.phases.strides.volume() > 1,
            windowed: product.is_windowed(),
            contiguous,
            levels: runs.levels(split_k.terms / tile.depth, tile.depth),
        };
        Self { product, tile, split_k, grid, variant }
    }

    pub(crate) fn product(&self) -> &Product {
        &self.product
    }

    pub(crate) fn allocation(&self, device: &Device) -> Allocation {
        self.split_k.allocation(device)
    }

    /// # Safety
    ///
    /// Every offset that the product describes must lie inside its buffer, and that goes for the
    /// residual and the argument as for the output.
    pub(crate) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        matrix: &Buffer,
        image: &Buffer,
        destination: Destination,
    ) {
        let partial_sums = self.split_k.begin(gpu, destination);
        let destination = partial_sums.destination();
        // SAFETY: the kernel touches only offsets that the product describes, which the caller
        // vouches for, and the partial sums hold a whole output for each split.
        unsafe {
            tiled::tiled::launch_unchecked(
                &gpu.client,
                cubes(self.grid.cubes as usize),
                CubeDim::new_1d(self.tile.units() as u32),
                matrix.arg(),
                image.arg(),
                destination.epilogue_arg(),
                destination.results_arg(),
                self.product.arg(),
                self.grid.arg(),
                self.variant,
                self.tile,
                [image.element(), gpu.accumulator, destination.output.element()],
            );
        }
        partial_sums.add_up(gpu);
    }
}
