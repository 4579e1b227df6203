//! The gradient of a sparse convolution's weight: for each tap, a sum over its pairs.
//!
//! It walks the list of the tap's pairs, so no absent neighbour is multiplied.

#![allow(unsafe_code)]

use convkit_geometry::operator::{InputAndGrad, Output};
use convkit_geometry::sparse::{Map, SparseGeometry, SparseWeightGrad};
use cubecl::prelude::*;

use super::gather::Gather;
use super::lists::{self, map_allocation, tap_lens};
use crate::allocation::Allocation;
use crate::argument::Quad;
use crate::block::{Accumulator, Machine, Source, Stage, shared_panel};
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;
use crate::tap_window::Filter;
use crate::weight_tiles::{
    Batch, Gradient, Job, Jobs, Tiling, WeightLayout, multiply_box, store_tile, tile_items,
};

#[derive(Clone, Debug)]
pub(crate) struct WeightGradPlan {
    map: Map,
    jobs: Jobs,
}

impl Kernel for WeightGradPlan {
    type Operator = SparseWeightGrad;

    fn plan(operator: &SparseWeightGrad, context: &Context) -> Self {
        let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
        assert!(inputs > 0 && outputs > 0, "{operator} needs at least one channel on each side");
        let tiling = Tiling::new(Gradient {
            left: Source { channels: inputs, channels_last: true },
            right: Source { channels: outputs, channels_last: true },
            filters: [Filter::POINT; 2],
            is_line: true,
            machine: Machine::new([inputs, outputs], context),
        });
        let weight = WeightLayout {
            rows: inputs as u32,
            channels: outputs as u32,
            kernel: Quad::new(1, [map.tap_count(), 1, 1]),
            group_pitch: 0,
            row_pitch: outputs as u32,
            channel_pitch: 1,
            tap_pitch: (inputs * outputs) as u32,
        };
        let longest = tap_lens(map.links()).0.iter().copied().fold(1, usize::max);
        let full_share = map.pair_count() as f64 / (longest * map.tap_count()) as f64;
        let jobs = Jobs::new(tiling, weight, longest.div_ceil(tiling.width), full_share, context);
        Self { map: map.clone(), jobs }
    }

    fn name(&self) -> &'static str {
        if self.jobs.tiling.staging.blocking.matrices.is_some() { "PairsMatrices" } else { "Pairs" }
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![map_allocation(&self.map), self.jobs.allocation(device)]
    }

    fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
        lists::by_tap(gpu, self.map.links());
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        InputAndGrad { input, grad }: InputAndGrad<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let pairs = lists::by_tap(gpu, self.map.links());
        let tiling = self.jobs.tiling;
        let staging = tiling.staging;
        // SAFETY: a map names only rows that the buffers have, the kernel checks every pair and every
        // channel, and the partial sums hold a tile for each slice of each cube.
        self.jobs.launch(gpu, Some(&pairs.starts), &output, |cubes, batch, partial_sums| unsafe {
            pairs_weight_grad::launch_unchecked(
                &gpu.client,
                cubes,
                staging.blocking.cube_dim(),
                staging.left.load_width,
                staging.right.load_width,
                staging.left.panel.width(),
                staging.right.panel.width(),
                input.arg(),
                grad.arg(),
                pairs.starts.arg(),
                pairs.sources.arg(),
                pairs.results.arg(),
                partial_sums.arg(),
                batch.arg(),
                tiling,
                [gpu.element, gpu.accumulator, staging.blocking.factor(gpu.accumulator)],
            );
        });
    }
}

/// A cube sums one tile of one tap's matrix over one split of its pairs.
#[cube(launch_unchecked)]
fn pairs_weight_grad<E: Float, A: Float, F: Float, I: Size, O: Size, L: Size, R: Size>(
    features: &Array<Vector<E, I>>,
    grad: &Array<Vector<E, O>>,
    starts: &Array<u32>,
    sources: &Array<u32>,
    results: &Array<u32>,
    partial_sums: &mut Array<A>,
    batch: Batch,
    #[comptime] tiling: Tiling,
    #[define(E, A, F)] _types: [StorageType; 3],
) {
    let staging = comptime![tiling.staging];
    let stage_pairs = comptime![tiling.width as u32];
    let split = CUBE_POS as u32 / batch.jobs;
    let job = Job::new(batch, CUBE_POS as u32 % batch.jobs, tiling);
    let first = starts[job.z as usize] + split * batch.split_stages * stage_pairs;
    let end = starts[job.z as usize + 1].min(first + batch.split_stages * stage_pairs);
    if split >= batch.splits || first >= end {
        terminate!();
    }
    let mut sums = Accumulator::<A>::new(comptime![staging]);
    let (rows, columns) = tile_items::<A>(&sums, tiling);
    let mut inputs = shared_panel::<F, L>(comptime![staging.left.panel]);
    let mut grads = shared_panel::<F, R>(comptime![staging.right.panel]);
    let mut next_inputs = Stage::<E, I>::new(comptime![staging.left]);
    let mut next_grads = Stage::<E, O>::new(comptime![staging.right]);
    let mut input_rows = Gather::new(comptime![staging.left]);
    let mut grad_rows = Gather::new(comptime![staging.right]);
    let weight = batch.weight;

    input_rows.read::<E, I>(&next_inputs, sources, first, end);
    grad_rows.read::<E, O>(&next_grads, results, first, end);
    fetch::<E, I>(&mut next_inputs, &input_rows, features, job.row, weight.rows);
    fetch::<E, O>(&mut next_grads, &grad_rows, grad, job.channel, weight.channels);
    input_rows.read::<E, I>(&next_inputs, sources, first + stage_pairs, end);
    grad_rows.read::<E, O>(&next_grads, results, first + stage_pairs, end);

    let run_pairs = comptime![(staging.run_stages() * tiling.width) as u32];
    for run in range_stepped(first, end, run_pairs) {
        for pair in range_stepped(run, end.min(run + run_pairs), stage_pairs) {
            sync_cube();
            next_inputs.store::<F, L>(&mut inputs);
            next_grads.store::<F, R>(&mut grads);
            sync_cube();
            fetch::<E, I>(&mut next_inputs, &input_rows, features, job.row, weight.rows);
            fetch::<E, O>(&mut next_grads, &grad_rows, grad, job.channel, weight.channels);
            input_rows.read::<E, I>(&next_inputs, sources, pair + 2 * stage_pairs, end);
            grad_rows.read::<E, O>(&next_grads, results, pair + 2 * stage_pairs, end);
            multiply_box::<A, F, L, R>(&mut sums, &inputs, &rows, &grads, &columns, tiling);
        }
        sums.carry();
    }
    store_tile::<A>(&mut sums, partial_sums, batch, tiling);
}

/// Starts to load a tile's part of the gathered `rows`, each of which has so many `channels`.
#[cube]
fn fetch<E: Float, W: Size>(
    stage: &mut Stage<E, W>,
    rows: &Gather,
    source: &Array<Vector<E, W>>,
    first_channel: u32,
    channels: u32,
) {
    rows.aim::<E, W>(stage, channels / W::value() as u32);
    stage.fetch(source, first_channel, channels, 1u32);
}
