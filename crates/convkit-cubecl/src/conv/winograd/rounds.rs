//! Tiles are taken in rounds, which bounds the scratch. Each round has one batched matrix product.

use std::ops::Range;

use cubecl::prelude::Runtime;

use super::transforms::Transforms;
use crate::allocation::Allocation;
use crate::argument::Quad;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::levels::Runs;
use crate::product::{Contiguous, GroupPitches, Phases, Product, ProductPlan, Walk};

/// `[rows, depth]` times `[depth, columns]`. Both are dense, in either order.
#[derive(Clone, Copy)]
pub(super) struct Factors {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Elements from one row of the first to the next, and from one term.
    pub matrix_pitches: [usize; 2],
    /// Elements from one term of the second to the next, and from one column.
    pub image_pitches: [usize; 2],
}

#[derive(Clone, Debug)]
pub(super) struct Rounds {
    tile_count: usize,
    /// Of every round but the last, which may have fewer.
    round_tiles: usize,
    /// Elements of one transformed tile of all the source's channels, and of all the result's.
    tile_lens: [usize; 2],
    full: ProductPlan,
    last: ProductPlan,
}

impl Rounds {
    /// `factors` gives the matrices of a round of so many tiles.
    pub(super) fn new(
        transforms: &Transforms,
        context: &Context,
        factors: impl Fn(usize) -> Factors,
    ) -> Self {
        let tiling = &transforms.tiling;
        let matrices = transforms.matrices();
        let tile_lens = [tiling.source, tiling.result].map(|image| matrices * image.channels);
        let tile_bytes = tile_lens.iter().sum::<usize>() * context.device.accumulator().size();
        let most_tiles = (context.tuning.winograd_round_bytes / tile_bytes).max(1);
        let tile_count = tiling.count();
        let round_tiles = tile_count.div_ceil(tile_count.div_ceil(most_tiles));
        let last_tiles = (tile_count - 1) % round_tiles + 1;
        let [full, last] =
            [round_tiles, last_tiles].map(|tiles| plan_product(matrices, factors(tiles), context));
        Self { tile_count, round_tiles, tile_lens, full, last }
    }

    pub(super) fn count(&self) -> usize {
        self.tile_count.div_ceil(self.round_tiles)
    }

    pub(super) fn tiles(&self, round: usize) -> Range<usize> {
        round * self.round_tiles..self.tile_count.min((round + 1) * self.round_tiles)
    }

    /// Both transformed images of a round, and its product's partial sums.
    pub(super) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let [source, result] = self
            .tile_lens
            .map(|len| Allocation::scratch(len * self.round_tiles, device.accumulator()));
        let partial_sums = std::cmp::max_by_key(
            self.full.allocation(device),
            self.last.allocation(device),
            |allocation| allocation.len,
        );
        vec![source, result, partial_sums]
    }

    /// The products of a round, one for each point and group.
    pub(super) fn multiply<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        round: usize,
        matrix: &Buffer,
        image: &Buffer,
    ) -> Buffer {
        let plan = if round + 1 < self.count() { &self.full } else { &self.last };
        let Product { groups, group_pitches, .. } = *plan.product();
        assert_eq!(matrix.len(), groups as usize * group_pitches.matrix as usize);
        assert_eq!(image.len(), groups as usize * group_pitches.image as usize);
        let sums = gpu.empty(plan.product().result_len(), gpu.accumulator);
        #[allow(unsafe_code)]
        // SAFETY: each group is a dense matrix in each buffer, whose lengths were checked above.
        unsafe {
            plan.launch(gpu, matrix, image, Destination::plain(&sums))
        };
        sums
    }
}

fn plan_product(matrices: usize, factors: Factors, context: &Context) -> ProductPlan {
    let Factors { rows, depth, columns, .. } = factors;
    let [matrix_row_pitch, matrix_depth_pitch] = factors.matrix_pitches;
    let [image_depth_pitch, image_column_pitch] = factors.image_pitches;
    let walk = |len, pitch, image_pitch| {
        Walk::dense(Quad::new(len, [1; 3]), pitch, Quad::new(image_pitch, [0; 3]))
    };
    let product = Product {
        groups: matrices as u32,
        rows: rows as u32,
        matrix_row_pitch: matrix_row_pitch as u32,
        result_row_pitch: columns as u32,
        group_pitches: GroupPitches::new(rows * depth, depth * columns, rows * columns),
        depth: walk(depth, matrix_depth_pitch, image_depth_pitch),
        columns: walk(columns, 1, image_column_pitch),
        image_lens: Quad::new(0, [1; 3]),
        origin: Quad::new(0, [0; 3]),
        phases: Phases::single(),
    };
    let contiguous = if image_column_pitch == 1 { Contiguous::Columns } else { Contiguous::Depth };
    ProductPlan::new(product, contiguous, Runs::SHORT, &context.tuning)
}
