//! The forward pass and the input gradient.
//!
//! Whichever of the transformed weights and the transformed image is smaller is computed first and
//! shared. The other is produced piece by piece inside the tasks, and used while it is in cache.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};
use convkit_geometry::winograd::{Tile, Tiling};

use super::layout::{channels_of, work};
use super::products::{Block, Factors, Products, Results};
use super::strip::Strip;
use crate::context::Context;
use crate::conv::epilogue::Destination;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::microkernel::PANEL_VECTORS;
use crate::parallel::Workers;
use crate::parts::{part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

const SHARED_WEIGHTS: &str = "WinogradSharedWeights";
const SHARED_IMAGE: &str = "WinogradSharedImage";

pub(in crate::conv) fn plan<S: Simd>(
    simd: S,
    conv: &Conv,
    tiles: [Tile; 3],
    context: &Context,
) -> AnyKernel<S::Elem> {
    let tiling = Tiling::new(&conv.geometry, tiles, conv.pass());
    let groups = conv.geometry.groups();
    let call = Call { context: *context, conv: *conv };
    let weight_bytes =
        tiling.points() * tiling.source.channels * tiling.result.channels * size_of::<S::Elem>();
    let has_few_weights = tiling.result.channels <= tiling.count()
        && weight_bytes <= context.tuning.winograd.shared_bytes;
    if context.picks(SHARED_WEIGHTS, has_few_weights) {
        SharedWeights::new(simd, tiling, groups, call).erased()
    } else {
        SharedImage::new(simd, tiling, groups, call).erased()
    }
}

/// What both kernels need to make their outputs.
struct Call {
    context: Context,
    conv: Conv,
}

impl Call {
    fn destination<'a, T: Float>(&self, inputs: ConvInputs<&'a [T]>) -> Destination<'a, T> {
        Destination::new(&self.context, &self.conv, inputs).faulted_in(&self.context)
    }
}

/// The right to write some of the group's `channels` of `block`.
///
/// # Safety
///
/// No other task may hold any of these channels of these tiles.
unsafe fn claim<'a, T: Float>(
    destination: &'a Destination<T>,
    bias: Option<&'a [T]>,
    block: &Block,
    channels: Range<usize>,
) -> Results<'a, T> {
    let group = block.group;
    let first_channel = channels.start;
    let bias = bias.map(|bias| &bias[group.index * group.tiling.result.channels + first_channel..]);
    let [planes, rows, _] = group.tiling.result.window;
    let mut targets = Vec::with_capacity(block.tile_rows.len() * planes * rows);
    group.for_each_area(&block.tile_rows, channels, |area| {
        // SAFETY: the caller's contract, and the results of two tiles never overlap.
        targets.push(unsafe { destination.target(area) });
    });
    Results { first_channel, bias, targets }
}

/// One thread's buffers.
struct Worker<S: Simd> {
    strip: Strip<S>,
    /// The transformed operand that is not shared.
    own: Scratch<S::Vector>,
    sums: Scratch<S::Vector>,
}

impl<S: Simd> Worker<S> {
    fn new(products: &Products<S>, own_len: usize) -> Self {
        Self {
            strip: products.strip(),
            own: Scratch::new(own_len),
            sums: Scratch::new(products.sums.len),
        }
    }
}

/// For many tiles: a task takes a block of them from the source to the result.
struct SharedWeights<S> {
    call: Call,
    products: Products<S>,
    workers: Workers,
}

impl<S: Simd> SharedWeights<S> {
    fn new(simd: S, tiling: Tiling, groups: usize, call: Call) -> Self {
        let tuning = call.context.tuning.winograd;
        let workers = Workers::for_work(&call.context, groups as f64 * work(&tiling));
        let tile_bytes = tiling.points() * tiling.source.channels.max(16) * size_of::<S::Elem>();
        let balanced = groups * tiling.count() / workers.balanced_tasks();
        let wanted = balanced.min(tuning.image_bytes / tile_bytes);
        let wanted = wanted.max(tuning.fewest_tiles).min(tuning.most_tiles);
        // With thousands of channels, even the fewest tiles would pass the scratch limit.
        let fitting = call.context.tuning.threads_bytes / tile_bytes;
        let products = Products::new(simd, tiling, groups, wanted.min(fitting));
        let workers = workers.with_scratch(products.worker_bytes(products.image_len()));
        Self { call, products, workers }
    }

    /// Vectors of one group's packed weights.
    fn group_weights(&self) -> usize {
        self.products.panels.len() * self.products.chunks().len() * self.products.weights.len
    }

    fn compute(
        &self,
        worker: &mut Worker<S>,
        source: &[S::Elem],
        packed: &[S::Vector],
        block: &Block,
        results: &mut Results<S::Elem>,
    ) {
        let products = &self.products;
        let Worker { strip, own: image, sums } = worker;
        for (vector, buffer) in image.chunks_mut(products.image.len).enumerate() {
            products.expand_image(strip, source, block, vector, buffer);
        }
        let mut buffers =
            packed[block.group.index * self.group_weights()..].chunks(products.weights.len);
        for panel in &products.panels {
            let mut long_sums = LongSums::<S::Elem>::new();
            for (chunk, weights) in products.chunks().zip(&mut buffers) {
                let store = long_sums.next_run(sums);
                products.multiply(block, Factors { image, weights, chunk, panel }, sums, store);
            }
            long_sums.finish(sums);
            products.contract(strip, block, panel, sums, results);
        }
    }
}

impl<S: Simd> Kernel<S::Elem> for SharedWeights<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        SHARED_WEIGHTS
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    /// Transforms them, as `[group][panel][chunk][point][source channel][vector]`.
    fn pack(&self, ConvInputs { weight, .. }: ConvInputs<&[S::Elem]>) -> Option<Scratch<S::Elem>> {
        let products = &self.products;
        let mut packed = Scratch::new(products.groups * self.group_weights() * S::LANES);
        let mut places = Vec::new();
        for panel in &products.panels {
            places.extend(products.chunks().map(|chunk| (panel, chunk)));
        }
        let buffers = cast_slice_mut(&mut packed).chunks_mut(products.weights.len).enumerate();
        self.workers.for_each_with(
            buffers,
            || products.strip(),
            |strip, (index, buffer)| {
                let group = products.group(index / places.len());
                let (panel, chunk) = places[index % places.len()].clone();
                products.expand_weights(strip, weight, group, panel, chunk, buffer);
            },
        );
        Some(packed)
    }

    fn run(&self, inputs: ConvInputs<&[S::Elem]>, packed: &[S::Elem]) -> ConvOutputs<Vec<S::Elem>> {
        let products = &self.products;
        let destination = self.call.destination(inputs);
        let tiles = products.tiling.count();
        let blocks = tiles.div_ceil(products.block);
        let worker = || Worker::new(products, products.image_len());
        self.workers.for_each_with(0..products.groups * blocks, worker, |worker, task| {
            let block = products.block(task / blocks, part(tiles, products.block, task % blocks));
            let channels = 0..products.tiling.result.channels;
            // SAFETY: any two tasks differ in their group or their tiles.
            let mut results = unsafe { claim(&destination, inputs.bias, &block, channels) };
            self.compute(worker, inputs.input, cast_slice(packed), &block, &mut results);
        });
        // SAFETY: the tasks cover the tiles, and each stores every panel.
        unsafe { destination.finish() }
    }
}

/// For many channels: a task takes a panel of them from the weights to the result.
struct SharedImage<S> {
    call: Call,
    products: Products<S>,
    workers: Workers,
}

impl<S: Simd> SharedImage<S> {
    fn new(simd: S, tiling: Tiling, groups: usize, call: Call) -> Self {
        let tuning = call.context.tuning.winograd;
        let vector_bytes = tiling.points() * size_of::<S::Vector>();
        let image_tiles =
            tuning.shared_bytes / (vector_bytes * tiling.source.channels.div_ceil(S::LANES));
        let sums_tiles = tuning.sums_bytes / (vector_bytes * PANEL_VECTORS);
        let products = Products::new(simd, tiling, groups, image_tiles.min(sums_tiles));
        let workers = Workers::for_work(&call.context, work(&tiling))
            .with_scratch(products.worker_bytes(products.weights.len));
        Self { call, products, workers }
    }

    fn expand_image(&self, source: &[S::Elem], block: &Block, image: &mut [S::Vector]) {
        let products = &self.products;
        let buffers = image.chunks_mut(products.image.len).enumerate();
        self.workers.for_each_with(
            buffers,
            || products.strip(),
            |strip, (vector, buffer)| {
                products.expand_image(strip, source, block, vector, buffer);
            },
        );
    }

    /// Leaves the sums of one `panel` in `worker`.
    fn multiply(
        &self,
        worker: &mut Worker<S>,
        image: &[S::Vector],
        weight: &[S::Elem],
        block: &Block,
        panel: &Range<usize>,
    ) {
        let products = &self.products;
        let Worker { strip, own: weights, sums } = worker;
        let mut long_sums = LongSums::<S::Elem>::new();
        for chunk in products.chunks() {
            products.expand_weights(strip, weight, block.group, panel, chunk.clone(), weights);
            let store = long_sums.next_run(sums);
            products.multiply(block, Factors { image, weights, chunk, panel }, sums, store);
        }
        long_sums.finish(sums);
    }
}

impl<S: Simd> Kernel<S::Elem> for SharedImage<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        SHARED_IMAGE
    }

    fn scratch_bytes(&self) -> usize {
        self.products.image_len() * size_of::<S::Vector>() + self.workers.scratch_bytes()
    }

    fn run(&self, inputs: ConvInputs<&[S::Elem]>, _: &[S::Elem]) -> ConvOutputs<Vec<S::Elem>> {
        let products = &self.products;
        let destination = self.call.destination(inputs);
        let mut image = Scratch::new(products.image_len());
        let worker = || Worker::new(products, products.weights.len);
        let group_blocks = |group| {
            parts(0..products.tiling.count(), products.block)
                .map(move |tiles| products.block(group, tiles))
        };
        for block in (0..products.groups).flat_map(group_blocks) {
            self.expand_image(inputs.input, &block, &mut image);
            self.workers.for_each_with(products.panels.iter(), worker, |worker, panel| {
                self.multiply(worker, &image, inputs.weight, &block, panel);
                let channels = channels_of::<S>(panel, products.tiling.result.channels);
                // SAFETY: any two tasks differ in their group, their tiles or their panel.
                let mut results = unsafe { claim(&destination, inputs.bias, &block, channels) };
                products.contract(&mut worker.strip, &block, panel, &worker.sums, &mut results);
            });
        }
        // SAFETY: the tasks cover every panel of every tile.
        unsafe { destination.finish() }
    }
}
