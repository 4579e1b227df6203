//! For many tiles: the weights are transformed first, and a task takes a block of tiles from the
//! source to the result.

#![allow(unsafe_code)]

use bytemuck::cast_slice;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};
use convkit_geometry::winograd::Tiling;

use super::correlate::{Call, Worker, claim};
use super::layout::{channels_of, work};
use super::products::{Factors, Products};
use super::tile::{Distant, row_unit};
use crate::conv::epilogue::Destination;
use crate::conv::sources::Sources;
use crate::kernel::{AsStored, Kernel};
use crate::long_sums::LongSums;
use crate::parallel::{Sharing, Workers};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

pub(super) const NAME: &str = "WinogradSharedWeights";

pub(super) struct SharedWeights<S> {
    call: Call,
    products: Products<S>,
    workers: Workers,
}

impl<S: Simd> SharedWeights<S> {
    pub(super) fn new(simd: S, tiling: Tiling, groups: usize, call: Call) -> Self {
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

    /// Takes the block of one `task` from the source to the result, and fetches the next block.
    ///
    /// # Safety
    ///
    /// No other call may be given the same task.
    unsafe fn compute(
        &self,
        worker: &mut Worker<S>,
        inputs: Sources<S::Elem>,
        packed: &[S::Vector],
        destination: &Destination<S::Elem>,
        task: usize,
    ) {
        let products = &self.products;
        let Tiling { source, result, .. } = &products.tiling;
        let Worker { strip, own: image, sums, fetched_task } = worker;
        let block = &products.block(task);
        strip.looks_ahead = fetched_task.replace(task + 1) != Some(task);
        for (vector, buffer) in image.chunks_mut(products.image.len).enumerate() {
            products.expand_image(strip, inputs.input, block, vector, buffer);
        }

        let next = products.block(task + 1);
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
                inputs.input.queue(area.share(index, products.panels.len()), fetches);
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

impl<S: Simd> Kernel<S::Elem, AsStored> for SharedWeights<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.products.blocks()))
    }

    fn pack(&self, inputs: ConvInputs<Values<S::Elem>>) -> Option<Scratch<S::Elem>> {
        let weight = inputs.weight.full();
        Some(self.products.pack(self.workers, weight))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        packed: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let products = &self.products;
        let destination = self.call.destination(inputs);
        let inputs = Sources::of(inputs);
        let worker = || Worker::new(products, products.image_len());
        self.workers.for_each_index(products.blocks(), worker, |worker, task| {
            // SAFETY: each task comes here once.
            unsafe { self.compute(worker, inputs, cast_slice(packed), &destination, task) };
        });
        // SAFETY: the tasks cover the tiles, and each stores every panel.
        unsafe { destination.finish() }
    }
}
