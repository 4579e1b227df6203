//! Winograd convolution: transforms around one batched matrix product.
//!
//! Transformed tensors are `[point][channel][tile]` in the accumulator's type, so half types lose
//! neither range nor digits there. Transformed weights have input channels in the place of tiles.

#[cfg(all(test, feature = "wgpu"))]
mod tests;
mod transform;

use std::ops::Range;

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, TiledImage, Tiling, Transform};
use cubecl::prelude::*;

use crate::argument::Quad;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, units};
use crate::levels::Runs;
use crate::product::{Contiguous, GroupPitches, Phases, Product, Walk};
use transform::{Batch, Side, Stage};

/// Both transformed images of one round of tiles.
const ROUND_BYTES: usize = 44 << 20;
/// The most rounds, or sums of rounds, that are added to a weight gradient in one running sum.
const LONGEST_RUN: usize = 64;

struct Plan<'a, R: Runtime> {
    gpu: &'a Gpu<R>,
    geometry: &'a ConvGeometry,
    tiling: Tiling,
    round_bytes: usize,
}

/// The axis of a matrix, as its length and the elements between its entries.
#[derive(Clone, Copy)]
struct Extent(usize, usize);

impl<R: Runtime> Gpu<R> {
    /// The buffers must have the lengths of `geometry`.
    pub(crate) fn winograd(
        &self,
        geometry: &ConvGeometry,
        tiles: [Tile; 3],
        pass: Pass,
        [image, other]: [&Buffer; 2],
        bias: Option<&Buffer>,
        result: &Buffer,
    ) {
        let tiling = Tiling::new(geometry, tiles, pass);
        let plan = Plan { gpu: self, geometry, tiling, round_bytes: ROUND_BYTES };
        match pass {
            Pass::WeightGrad => plan.weight_grad(image, other, result),
            _ => plan.correlate(image, other, bias, result),
        }
    }
}

impl<R: Runtime> Plan<'_, R> {
    fn correlate(&self, image: &Buffer, weight: &Buffer, bias: Option<&Buffer>, result: &Buffer) {
        let source = &self.tiling.source;
        let target = &self.tiling.result;
        let weights = self.expand(Transform::Weight, weight, self.kernels());
        let [depth_pitch, row_pitch] =
            self.tiling.weight_pitches().map(|pitch| pitch / self.tiling.taps());
        for tiles in self.rounds() {
            let inputs = self.expand(Transform::Input, image, self.image(source, &tiles));
            let sums = self.multiply(
                (&weights, Extent(target.channels, row_pitch), depth_pitch),
                (&inputs, Extent(source.channels, tiles.len()), Extent(tiles.len(), 1)),
            );
            let (side, batch) = self.image(target, &tiles);
            self.transform(
                self.stage(Transform::Output),
                (&sums, self.points(batch)),
                bias,
                (result, side),
                batch,
            );
        }
    }

    fn weight_grad(&self, input: &Buffer, grad: &Buffer, result: &Buffer) {
        let narrow = result.element() != self.gpu.accumulator;
        let total = if narrow {
            self.gpu.empty(result.len(), self.gpu.accumulator)
        } else {
            result.clone()
        };
        let rounds: Vec<_> = self.rounds().collect();
        self.sum_rounds(&rounds, input, grad, &total);
        if narrow {
            self.gpu.add_shares(&total, result, None);
        }
    }

    /// Sets `total` to the weight gradient of `rounds`. Many rounds are summed in levels, with one
    /// more copy of the weight for each level.
    fn sum_rounds(&self, rounds: &[Range<usize>], input: &Buffer, grad: &Buffer, total: &Buffer) {
        if rounds.len() <= LONGEST_RUN {
            for (index, tiles) in rounds.iter().enumerate() {
                let stage = Stage { adds: index > 0, ..self.stage(Transform::WeightGrad) };
                let sums = self.transformed_weight_grad(tiles, input, grad);
                let (side, batch) = self.kernels();
                self.transform(stage, (&sums, self.points(batch)), None, (total, side), batch);
            }
            return;
        }
        let run = rounds.len().div_ceil(LONGEST_RUN).max(LONGEST_RUN);
        let (first, rest) = rounds.split_at(run);
        self.sum_rounds(first, input, grad, total);
        let part = self.gpu.empty(total.len(), total.element());
        for rounds in rest.chunks(run) {
            self.sum_rounds(rounds, input, grad, &part);
            self.gpu.add_to(total, &part);
        }
    }

    fn transformed_weight_grad(
        &self,
        tiles: &Range<usize>,
        input: &Buffer,
        grad: &Buffer,
    ) -> Buffer {
        let source = &self.tiling.source;
        let target = &self.tiling.result;
        let inputs = self.expand(Transform::Input, input, self.image(source, tiles));
        let grads = self.expand(Transform::OutputGrad, grad, self.image(target, tiles));
        self.multiply(
            (&grads, Extent(target.channels, tiles.len()), 1),
            (&inputs, Extent(tiles.len(), 1), Extent(source.channels, tiles.len())),
        )
    }

    fn rounds(&self) -> impl Iterator<Item = Range<usize>> {
        let channels =
            self.geometry.groups() * (self.tiling.source.channels + self.tiling.result.channels);
        let count = self.tiling.count();
        let tile_bytes = self.tiling.points() * channels * self.gpu.accumulator.size();
        let size = count.div_ceil(count.div_ceil((self.round_bytes / tile_bytes).max(1)));
        (0..count).step_by(size).map(move |first| first..count.min(first + size))
    }

    fn image(&self, image: &TiledImage, tiles: &Range<usize>) -> (Side, Batch) {
        let channels = self.geometry.groups() * image.channels;
        let [items, counts @ ..] = self.tiling.counts;
        let lens = Quad::new(0, image.lens);
        let side = Side {
            start: 0,
            channel_pitch: image.volume() as u32,
            tile_pitch: 0,
            pitches: lens.dense_pitches(channels * image.volume(), 1),
            steps: Quad::new(0, self.tiling.result.window),
            origin: Quad::new(0, image.origin.map(isize::cast_unsigned)),
            lens,
        };
        let counts = Quad::new(items, counts);
        (
            side,
            Batch {
                channels: channels as u32,
                counts,
                first: tiles.start as u32,
                tiles: tiles.len() as u32,
            },
        )
    }

    fn kernels(&self) -> (Side, Batch) {
        let ([outputs, inputs, taps], lens) =
            (self.geometry.result_layout(Pass::WeightGrad), self.tiling.tiles.map(Tile::taps));
        let (start, direction) =
            if self.tiling.adjoint { (taps - 1, 1usize.wrapping_neg()) } else { (0, 1) };
        let side = Side { start: start as u32, ..listed(lens, direction, taps, inputs * taps) };
        (
            side,
            Batch {
                channels: outputs as u32,
                counts: Quad::new(inputs, [1; 3]),
                first: 0,
                tiles: inputs as u32,
            },
        )
    }

    fn points(&self, batch: Batch) -> Side {
        let tiles = batch.tiles as usize;
        listed(self.tiling.tiles.map(Tile::points), batch.channels as usize * tiles, 1, tiles)
    }

    fn stage(&self, transform: Transform) -> Stage {
        Stage { tiles: self.tiling.tiles, transform, adds: false }
    }

    fn expand(
        &self,
        transform: Transform,
        source: &Buffer,
        (side, batch): (Side, Batch),
    ) -> Buffer {
        let len = self.tiling.points() * batch.channels as usize * batch.tiles as usize;
        let points = self.gpu.empty(len, self.gpu.accumulator);
        self.transform(
            self.stage(transform),
            (source, side),
            None,
            (&points, self.points(batch)),
            batch,
        );
        points
    }

    fn transform(
        &self,
        stage: Stage,
        (source, from): (&Buffer, Side),
        bias: Option<&Buffer>,
        (result, to): (&Buffer, Side),
        batch: Batch,
    ) {
        transform::transform::launch(
            &self.gpu.client,
            cubes_for(stage.rows(0) * batch.channels as usize * batch.tiles as usize),
            units(),
            source.arg(),
            bias.map(Buffer::arg).into(),
            result.arg(),
            from.arg(),
            to.arg(),
            batch.arg(),
            stage,
            [source.element(), self.gpu.accumulator, result.element()],
        );
    }

    /// One product for each point and group. Both operands are dense, in either order.
    fn multiply(
        &self,
        (matrix, rows, matrix_depth_pitch): (&Buffer, Extent, usize),
        (image, depth, columns): (&Buffer, Extent, Extent),
    ) -> Buffer {
        let groups = self.tiling.points() * self.geometry.groups();
        assert!(
            matrix.len() == groups * rows.0 * depth.0
                && image.len() == groups * depth.0 * columns.0
        );
        let result = self.gpu.empty(groups * rows.0 * columns.0, self.gpu.accumulator);
        let walk = |Extent(len, step), pitch| {
            Walk::dense(Quad::new(len, [1; 3]), pitch, Quad::new(step, [0; 3]))
        };
        let product = Product {
            groups: groups as u32,
            rows: rows.0 as u32,
            matrix_row_pitch: rows.1 as u32,
            result_row_pitch: columns.0 as u32,
            group_pitches: GroupPitches::new(
                rows.0 * depth.0,
                depth.0 * columns.0,
                rows.0 * columns.0,
            ),
            depth: walk(depth, matrix_depth_pitch),
            columns: walk(columns, 1),
            image_lens: Quad::new(0, [1; 3]),
            origin: Quad::new(0, [0; 3]),
            phases: Phases::single(),
        };
        let contiguous = if columns.1 == 1 { Contiguous::Columns } else { Contiguous::Depth };
        #[allow(unsafe_code)]
        // SAFETY: each group is a dense matrix in each buffer, whose lengths were checked above.
        unsafe {
            self.gpu.multiply(&product, contiguous, Runs::SHORT, [matrix, image], None, &result)
        };
        result
    }
}

/// A side that holds whole tiles one after another, rather than cutting them from an image.
fn listed(lens: [usize; 3], entry_pitch: usize, tile_pitch: usize, channel_pitch: usize) -> Side {
    let lens = Quad::new(0, lens);
    let none = Quad::new(0, [0; 3]);
    let pitches = lens.dense_pitches(0, entry_pitch);
    Side {
        start: 0,
        channel_pitch: channel_pitch as u32,
        tile_pitch: tile_pitch as u32,
        pitches,
        steps: none,
        origin: none,
        lens,
    }
}
