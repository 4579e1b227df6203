//! Picks a product's kernel, its grid and its split-K, and launches it.

#![allow(unsafe_code)]

use cubecl::prelude::*;

use super::layout::{Contiguous, Product};
use super::narrow::{self, Patch};
use super::tiled;
use super::view::{Grid, Variant};
use crate::allocation::Allocation;
use crate::context::Device;
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, units};
use crate::levels::{Levels, Runs};
use crate::split_k::{Reduction, SplitK};
use crate::tile::{Tile, Tiles};
use crate::tuning::Tuning;

/// The ways to compute a product.
#[derive(Clone, Copy, Debug)]
enum Method {
    /// Tiles in shared memory and registers. The general path.
    Tiled(Tile),
    /// A unit for each column, where a group has too few rows to share a tile: depthwise layers.
    ColumnPerUnit(Patch),
    /// The weight gradient of such layers: the units of a cube divide the sum among them.
    SumPerCube,
}

/// What one cube of a [`Method`] takes on.
struct Block {
    rows: usize,
    columns: usize,
    /// Terms in one step.
    step: usize,
    /// Units that work on one sum.
    units: usize,
}

impl Method {
    /// Those that can compute `product`, the fastest first.
    fn candidates(product: &Product, contiguous: Contiguous, tuning: &Tuning) -> Vec<Self> {
        let tiled = Self::Tiled(select_tile(product, contiguous, &tuning.tiles));
        if product.rows as usize > tuning.narrow_rows {
            return vec![tiled, Self::SumPerCube];
        }
        let column_per_unit = Self::ColumnPerUnit(Patch::of(product, tuning));
        match contiguous {
            Contiguous::Columns => vec![column_per_unit, tiled, Self::SumPerCube],
            Contiguous::Depth => vec![Self::SumPerCube, tiled, column_per_unit],
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Tiled(_) => "Tiled",
            Self::ColumnPerUnit(_) => "ColumnPerUnit",
            Self::SumPerCube => "SumPerCube",
        }
    }

    fn block(self, product: &Product, tuning: &Tuning) -> Block {
        match self {
            Self::Tiled(tile) => {
                Block { rows: tile.rows, columns: tile.columns, step: tile.depth, units: 1 }
            }
            Self::ColumnPerUnit(_) => {
                // Its splits take whole channels.
                let step = tuning.narrow_step_terms.next_multiple_of(product.phase_taps());
                Block { rows: product.rows as usize, columns: UNITS, step, units: 1 }
            }
            Self::SumPerCube => {
                Block { rows: 1, columns: narrow::SUM_COLUMNS, step: UNITS, units: UNITS }
            }
        }
    }

    /// The levels of a unit's sums, in a split of `terms`.
    fn levels(self, product: &Product, terms: usize, runs: Runs) -> Levels {
        match self {
            Self::Tiled(tile) => runs.levels(terms / tile.depth, tile.depth),
            Self::ColumnPerUnit(patch) => {
                let channels = (terms / product.phase_taps()).min(product.phase_terms()[0]);
                runs.levels(channels * patch.count_in_channel(product), patch.taps())
            }
            Self::SumPerCube => runs.levels(terms / UNITS, 1),
        }
    }
}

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
    method: Method,
    split_k: SplitK,
    grid: Grid,
    variant: Variant,
}

impl ProductPlan {
    /// By the `forced` method if that can compute the product, and otherwise by the fastest.
    pub(crate) fn new(
        product: Product,
        contiguous: Contiguous,
        runs: Runs,
        tuning: &Tuning,
        forced: Option<&str>,
    ) -> Self {
        let candidates = Method::candidates(&product, contiguous, tuning);
        let named = candidates.iter().find(|method| Some(method.name()) == forced);
        let method = *named.unwrap_or(&candidates[0]);

        let block = method.block(&product, tuning);
        let row_tiles = (product.rows as usize).div_ceil(block.rows);
        let column_tiles = product.phase_columns().div_ceil(block.columns);
        let split_cubes =
            row_tiles * column_tiles * product.groups as usize * product.phases.counts.volume();
        let reduction = Reduction {
            terms: product.phase_terms().iter().product(),
            step: block.step,
            units: block.units,
            cubes: split_cubes,
            results: product.result_len(),
        };
        let split_k = SplitK::new(reduction, tuning);
        let split_terms = match method {
            Method::ColumnPerUnit(_) => split_k.terms / product.phase_taps(),
            Method::Tiled(_) | Method::SumPerCube => split_k.terms,
        };
        let grid = Grid {
            row_tiles: row_tiles as u32,
            column_tiles: column_tiles as u32,
            cubes: (split_cubes * split_k.splits) as u32,
            split_terms: split_terms as u32,
            result_len: product.result_len() as u32,
        };
        let variant = Variant {
            phased: product.phases.strides.volume() > 1,
            windowed: product.is_windowed(),
            contiguous,
            levels: method.levels(&product, split_k.terms, runs),
        };
        Self { product, method, split_k, grid, variant }
    }

    pub(crate) fn name(&self) -> &'static str {
        self.method.name()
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
        macro_rules! launch {
            ($($kernel:ident)::+, $units:expr $(, $option:expr)?) => {
                // SAFETY: the kernels touch only offsets that the product describes, which the
                // caller vouches for, and the partial sums hold a whole output for each split.
                unsafe {
                    $($kernel)::+::launch_unchecked(
                        &gpu.client,
                        cubes(self.grid.cubes as usize),
                        $units,
                        matrix.arg(),
                        image.arg(),
                        destination.epilogue_arg(),
                        destination.results_arg(),
                        self.product.arg(),
                        self.grid.arg(),
                        self.variant,
                        $($option,)?
                        [image.element(), gpu.accumulator, destination.output.element()],
                    )
                }
            };
        }
        match self.method {
            Method::Tiled(tile) => {
                launch!(tiled::tiled, CubeDim::new_1d(tile.units() as u32), tile)
            }
            Method::ColumnPerUnit(patch) => launch!(narrow::column_per_unit, units(), patch),
            Method::SumPerCube => launch!(narrow::sum_per_cube, units()),
        }
        partial_sums.add_up(gpu);
    }
}
