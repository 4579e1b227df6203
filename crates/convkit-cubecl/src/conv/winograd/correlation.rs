//! The output, or the input's gradient: for each point, the weights times the source's tiles.

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, Transform};
use cubecl::prelude::Runtime;

use super::rounds::{Factors, Rounds};
use super::transforms::Transforms;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};

#[derive(Clone, Debug)]
pub(crate) struct Correlation {
    transforms: Transforms,
    rounds: Rounds,
}

impl Correlation {
    pub(crate) fn new(
        geometry: &ConvGeometry,
        tiles: [Tile; 3],
        pass: Pass,
        context: &Context,
    ) -> Self {
        let transforms = Transforms::new(geometry, tiles, pass);
        let tiling = &transforms.tiling;
        let [depth_pitch, row_pitch] = tiling.weight_pitches().map(|pitch| pitch / tiling.taps());
        let rounds = Rounds::new(&transforms, context, |tiles| Factors {
            rows: tiling.result.channels,
            depth: tiling.source.channels,
            columns: tiles,
            matrix_pitches: [row_pitch, depth_pitch],
            image_pitches: [tiles, 1],
        });
        Self { transforms, rounds }
    }

    pub(crate) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let weights = Allocation::packed_weight(self.transforms.weight_len(), device.accumulator());
        [vec![weights], self.rounds.allocations(device)].concat()
    }

    pub(crate) fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        weight: &Buffer,
        destination: Destination,
    ) {
        let Self { transforms, rounds } = self;
        let weights = transforms.expand(gpu, Transform::Weight, weight, transforms.weight());
        for round in 0..rounds.count() {
            let tiles = rounds.tiles(round);
            let source = transforms.image(&transforms.tiling.source, &tiles);
            let result = transforms.image(&transforms.tiling.result, &tiles);
            let inputs = transforms.expand(gpu, Transform::Input, input, source);
            let sums = rounds.multiply(gpu, round, &weights, &inputs);
            let stage = transforms.stage(Transform::Output);
            transforms.contract(gpu, stage, &sums, destination, result);
        }
    }
}
