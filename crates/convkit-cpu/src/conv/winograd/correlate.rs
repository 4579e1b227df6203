//! The forward pass and the input gradient.
//!
//! Whichever of the transformed weights and the transformed image is smaller is computed first and
//! shared. The other is produced piece by piece inside the tasks, and used while it is in cache.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};
use convkit_geometry::winograd::{Tile, Tiling};

use super::layout::{channels_of, work};
use super::products::{Block, Factors, Products, Results};
use super::strip::Strip;
use super::tile::{Distant, row_unit};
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
    /// The task whose source it has fetched.
    fetched_task: Option<usize>,
}

impl<S: Simd> Worker<S> {
    fn new(products: &Products<S>, own_len: usize) -> Self {
        Self {
            strip: products.strip(),
            own: Scratch::new(own_len),
            sums: Scratch::new(products.sums.len),
            fetched_task: None,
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
        let weight_bytes = tile_bytes * tiling.result.channels;
        let is_distant = weight_bytes > tuning.image_bytes;
        let fewest =
            if is_distant { tuning.fewest_tiles_for_distant_weights } else { tuning.fewest_tiles };
        let balanced = groups * tiling.count() / workers.balanced_tasks();
        let wanted =
            balanced.min(tuning.image_bytes / tile_bytes).max(fewest).min(tuning.most_tiles);
        // Every thread gets as many blocks.
        let blocks =
            tiling.count().div_ceil(wanted).next_multiple_of(workers.count().div_ceil(groups));
        let wanted = tiling.count().div_ceil(blocks).next_multiple_of(row_unit::<S>()).min(wanted);
        // With thousands of channels, even the fewest tiles would pass the scratch limit.
        let fitting = call.context.tuning.threads_bytes / tile_bytes;
        let mut products = Products::new(simd, tiling, groups, wanted.min(fitting));
        if is_distant {
            products.distant = Distant::Weights;
        }
        let workers = workers.with_scratch(products.worker_bytes(products.image_len()));
        Self { call, products, workers }
    }

    fn block(&self, task: usize) -> Block<'_> {
        let Products { tiling, block, .. } = &self.products;
        let blocks = tiling.count().div_ceil(*block);
        self.products.block(task / blocks, part(tiling.count(), *block, task % blocks))
    }

    /// Takes the block of one `task` from the source to the result, and fetches the next block.
    ///
    /// # Safety
    ///
    /// No other call may be given the same task.
    unsafe fn compute(
        &self,
        worker: &mut Worker<S>,
        inputs: ConvInputs<&[S::Elem]>,
        packed: &[S::Vector],
        destination: &Destination<S::Elem>,
        task: usize,
    ) {
        let products = &self.products;
        let Tiling { source, result, .. } = &products.tiling;
        let Worker { strip, own: image, sums, fetched_task } = worker;
        let block = &self.block(task);
        strip.looks_ahead = fetched_task.replace(task + 1) != Some(task);
        for (vector, buffer) in image.chunks_mut(products.image.len).enumerate() {
            products.expand_image(strip, inputs.input, block, vector, buffer);
        }

        let next = self.block(task + 1);
        let next_reads = next.group.footprint(source, &next.tile_rows);
        let writes = block.group.footprint(result, &block.tile_rows);
        // SAFETY: any two tasks differ in their group or their tiles.
        let mut results = unsafe { claim(destination, inputs.bias, block, 0..result.channels) };
        let mut buffers =
            packed[block.group.index * products.group_weights()..].chunks(products.weights.len);
        for (index, panel) in products.panels.iter().enumerate() {
            let fetches = &mut strip.fetches;
            fetches.clear();
            writes
                .areas(channels_of::<S>(panel, result.channels))
                .for_each(|area| destination.queue(area, fetches));
            for area in next_reads.areas(0..source.channels) {
                fetches.push(inputs.input.as_ptr(), area.share(index, products.panels.len()));
            }
            fetches.spread_over(products.panel_steps(block));

            let mut long_sums = LongSums::<S::Elem>::new();
            for (chunk, weights) in products.chunks().zip(&mut buffers) {
                let store = long_sums.next_run(sums);
                products.multiply(
                    block,
                    Factors { image, weights, chunk, panel },
                    sums,
                    store,
                    fetches,
                );
            }
            long_sums.finish(sums);
            products.contract(strip, block, panel, sums, &mut results);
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

    fn pack(&self, ConvInputs { weight, .. }: ConvInputs<&[S::Elem]>) -> Option<Scratch<S::Elem>> {
        Some(self.products.pack(self.workers, weight))
    }

    fn run(&self, inputs: ConvInputs<&[S::Elem]>, packed: &[S::Elem]) -> ConvOutputs<Vec<S::Elem>> {
        let products = &self.products;
        let destination = self.call.destination(inputs);
        let tasks = products.groups * products.tiling.count().div_ceil(products.block);
        let worker = || Worker::new(products, products.image_len());
        self.workers.for_each_index(tasks, worker, |worker, task| {
            // SAFETY: each task comes here once.
            unsafe { self.compute(worker, inputs, cast_slice(packed), &destination, task) };
        });
        // SAFETY: the tasks cover the tiles, and each stores every panel.
        unsafe { destination.finish() }
    }
}

/// For many channels: a task takes a panel of them from the weights to the result.
struct SharedImage<S> {
    /// Whether the weights are transformed ahead, since later calls will use them too.
    is_packed: bool,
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
        let mut products = Products::new(simd, tiling, groups, image_tiles.min(sums_tiles));
        let is_packed = call.context.keeps_weights
            && groups * products.group_weights() * size_of::<S::Vector>() <= tuning.shared_bytes;
        if is_packed && products.tiling.count() < products.tiling.result.channels {
            products.distant = Distant::Weights;
        } else if products.image_len() * size_of::<S::Vector>() > tuning.image_bytes {
            products.distant = Distant::Image;
        }
        let workers = Workers::for_work(&call.context, work(&tiling))
            .with_scratch(products.worker_bytes(products.weights.len));
        Self { is_packed, call, products, workers }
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

    /// Leaves the sums of the panel of this `index` in `worker`. The `weight` may be packed.
    fn multiply(
        &self,
        worker: &mut Worker<S>,
        image: &[S::Vector],
        weight: &[S::Elem],
        block: &Block,
        index: usize,
    ) {
        let products = &self.products;
        let Worker { strip, own, sums, .. } = worker;
        let panel = &products.panels[index];
        let first_buffer =
            (block.group.index * products.panels.len() + index) * products.chunks().len();
        let mut long_sums = LongSums::<S::Elem>::new();
        for (buffer, chunk) in (first_buffer..).zip(products.chunks()) {
            let weights = if self.is_packed {
                &cast_slice(weight)[buffer * products.weights.len..]
            } else {
                products.expand_weights(strip, weight, block.group, panel, chunk.clone(), own);
                &own[..]
            };
            let store = long_sums.next_run(sums);
            products.multiply(
                block,
                Factors { image, weights, chunk, panel },
                sums,
                store,
                &mut strip.fetches,
            );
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

    fn pack(&self, ConvInputs { weight, .. }: ConvInputs<&[S::Elem]>) -> Option<Scratch<S::Elem>> {
        self.is_packed.then(|| self.products.pack(self.workers, weight))
    }

    fn run(&self, inputs: ConvInputs<&[S::Elem]>, packed: &[S::Elem]) -> ConvOutputs<Vec<S::Elem>> {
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
            let writes = block.group.footprint(&products.tiling.result, &block.tile_rows);
            self.workers.for_each_index(products.panels.len(), worker, |worker, index| {
                let panel = &products.panels[index];
                let channels = channels_of::<S>(panel, products.tiling.result.channels);
                let fetches = &mut worker.strip.fetches;
                fetches.clear();
                writes.areas(channels.clone()).for_each(|area| destination.queue(area, fetches));
                fetches.spread_over(products.panel_steps(&block));
                self.multiply(
                    worker,
                    &image,
                    if self.is_packed { packed } else { inputs.weight },
                    &block,
                    index,
                );
                // SAFETY: any two tasks differ in their group, their tiles or their panel.
                let mut results = unsafe { claim(&destination, inputs.bias, &block, channels) };
                products.contract(&mut worker.strip, &block, panel, &worker.sums, &mut results);
            });
        }
        // SAFETY: the tasks cover every panel of every tile.
        unsafe { destination.finish() }
    }
}
