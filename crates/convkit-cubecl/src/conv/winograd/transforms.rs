//! Takes a pass's tensors to the transformed domain and back.

use std::ops::Range;

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, TiledImage, Tiling, Transform};
use cubecl::prelude::Runtime;

use super::kernel::{self, Batch, Side, Stage};
use crate::argument::Quad;
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, units};

#[derive(Clone, Copy, Debug)]
pub(super) struct Transforms {
    pub geometry: ConvGeometry,
    pub tiling: Tiling,
}

/// Some tiles of a tensor that is not transformed.
#[derive(Clone, Copy)]
pub(super) struct Region {
    side: Side,
    batch: Batch,
}

impl Transforms {
    pub(super) fn new(geometry: &ConvGeometry, tiles: [Tile; 3], pass: Pass) -> Self {
        Self { geometry: *geometry, tiling: Tiling::new(geometry, tiles, pass) }
    }

    /// The matrices in a transformed tensor: one for each point and group.
    pub(super) fn matrices(&self) -> usize {
        self.tiling.points() * self.geometry.groups()
    }

    /// Elements in the transformed weight.
    pub(super) fn weight_len(&self) -> usize {
        self.matrices() * self.tiling.source.channels * self.tiling.result.channels
    }

    pub(super) fn image(&self, image: &TiledImage, tiles: &Range<usize>) -> Region {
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
        let batch = Batch {
            channels: channels as u32,
            counts: Quad::new(items, counts),
            first: tiles.start as u32,
            tiles: tiles.len() as u32,
        };
        Region { side, batch }
    }

    /// The whole weight, each of whose kernels is a tile.
    pub(super) fn weight(&self) -> Region {
        let [outputs, inputs, taps] = self.geometry.result_layout(Pass::WeightGrad);
        let lens = self.tiling.tiles.map(Tile::taps);
        let side = if self.tiling.adjoint {
            let backwards = 1usize.wrapping_neg();
            Side { start: taps as u32 - 1, ..listed(lens, backwards, taps, inputs * taps) }
        } else {
            listed(lens, 1, taps, inputs * taps)
        };
        let batch = Batch {
            channels: outputs as u32,
            counts: Quad::new(inputs, [1; 3]),
            first: 0,
            tiles: inputs as u32,
        };
        Region { side, batch }
    }

    /// The transformed tiles of `region` of `source`.
    pub(super) fn expand<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        transform: Transform,
        source: &Buffer,
        Region { side, batch }: Region,
    ) -> Buffer {
        let len = self.tiling.points() * batch.channels as usize * batch.tiles as usize;
        let points = gpu.empty(len, gpu.accumulator);
        let sides = [side, self.points(batch)];
        launch(gpu, self.stage(transform), source, Destination::plain(&points), sides, batch);
        points
    }

    /// Turns transformed `sums` into `region` of the destination.
    pub(super) fn contract<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        stage: Stage,
        sums: &Buffer,
        destination: Destination,
        Region { side, batch }: Region,
    ) {
        launch(gpu, stage, sums, destination, [self.points(batch), side], batch);
    }

    pub(super) fn stage(&self, transform: Transform) -> Stage {
        Stage { tiles: self.tiling.tiles, transform, adds: false }
    }

    fn points(&self, batch: Batch) -> Side {
        let tiles = batch.tiles as usize;
        listed(self.tiling.tiles.map(Tile::points), batch.channels as usize * tiles, 1, tiles)
    }
}

fn launch<R: Runtime>(
    gpu: &Gpu<R>,
    stage: Stage,
    source: &Buffer,
    destination: Destination,
    [from, to]: [Side; 2],
    batch: Batch,
) {
    kernel::transform::launch(
        &gpu.client,
        cubes_for(stage.rows(0) * batch.channels as usize * batch.tiles as usize),
        units(),
        source.arg(),
        destination.epilogue_arg(),
        destination.results_arg(),
        from.arg(),
        to.arg(),
        batch.arg(),
        stage,
        [source.element(), gpu.accumulator, destination.output.element()],
    );
}

/// A side that holds whole tiles one after another, rather than cutting them from an image.
fn listed(lens: [usize; 3], entry_pitch: usize, tile_pitch: usize, channel_pitch: usize) -> Side {
    let lens = Quad::new(0, lens);
    let none = Quad::new(0, [0; 3]);
    Side {
        start: 0,
        channel_pitch: channel_pitch as u32,
        tile_pitch: tile_pitch as u32,
        pitches: lens.dense_pitches(0, entry_pitch),
        steps: none,
        origin: none,
        lens,
    }
}
