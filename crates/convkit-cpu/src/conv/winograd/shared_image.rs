//! For many channels: a round of blocks is transformed first, and a task takes one panel of one block
//! from the weights to the result.

#![allow(unsafe_code)]

use bytemuck::cast_slice;
use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};
use convkit_geometry::winograd::Tiling;

use super::correlate::{Call, Worker, claim};
use super::layout::{channels_of, panels, work};
use super::products::{Block, Factors, Products};
use super::tile::{Distant, row_unit};
use crate::conv::epilogue::Destination;
use crate::conv::sources::Sources;
use crate::kernel::{AsStored, Kernel};
use crate::long_sums::LongSums;
use crate::microkernel::PANEL_VECTORS;
use crate::parallel::{Sharing, Workers};
use crate::parts::{even_part, parts, unravel};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

pub(super) const NAME: &str = "WinogradSharedImage";

pub(super) struct SharedImage<S> {
    call: Call,
    products: Products<S>,
    workers: Workers,
    /// Blocks whose images are held at one time.
    round: usize,
    /// Whether the weights are transformed ahead, since later calls or many blocks will use them.
    is_packed: bool,
}

impl<S: Simd> SharedImage<S> {
    pub(super) fn new(simd: S, tiling: Tiling, groups: usize, call: Call) -> Self {
        let tuning = call.context.tuning.winograd;
        let workers = Workers::for_work(&call.context, groups as f64 * work(&tiling));
        let vector_bytes = tiling.points() * size_of::<S::Vector>();
        let image_tiles =
            tuning.shared_bytes / (vector_bytes * tiling.source.channels.div_ceil(S::LANES));
        let sums_tiles = tuning.sums_bytes / (vector_bytes * PANEL_VECTORS);
        let panels = panels::<S>(tiling.result.channels).len();
        let busy_blocks = workers.count().div_ceil(groups * panels);
        let shared_tiles = tiling.count().div_ceil(busy_blocks).next_multiple_of(row_unit::<S>());
        let mut products =
            Products::new(simd, tiling, groups, image_tiles.min(sums_tiles).min(shared_tiles));

        let image_bytes = products.image_len() * size_of::<S::Vector>();
        let wanted_blocks = workers.count().div_ceil(panels).max(tuning.round_bytes / image_bytes);
        let round =
            even_part(products.blocks(), wanted_blocks.min(tuning.shared_bytes / image_bytes));
        let weight_bytes = groups * products.group_weights() * size_of::<S::Vector>();
        let is_packed = (call.context.keeps_weights || products.blocks() > 2 * groups)
            && weight_bytes <= tuning.shared_bytes;
        if is_packed {
            products.distant = Distant::Weights;
        } else if image_bytes > tuning.image_bytes {
            products.distant = Distant::Image;
        }
        let mut plan = Self { call, products, workers, round, is_packed };
        plan.workers = workers.with_scratch(plan.products.worker_bytes(plan.own_len()));
        plan
    }

    /// Vectors of the weights that a thread transforms by itself.
    fn own_len(&self) -> usize {
        if self.is_packed { 0 } else { self.products.weights.len }
    }

    /// Fills `images` with those of the `blocks`.
    fn expand_images(&self, source: Values<S::Elem>, blocks: &[Block], images: &mut [S::Vector]) {
        let products = &self.products;
        let vectors = products.image_len() / products.image.len;
        let buffers =
            images.chunks_mut(products.image.len).take(blocks.len() * vectors).enumerate();
        self.workers.for_each_with(
            buffers,
            || products.strip(),
            |strip, (index, buffer)| {
                products.expand_image(
                    strip,
                    source,
                    &blocks[index / vectors],
                    index % vectors,
                    buffer,
                );
            },
        );
    }

    /// Computes and stores the panel of this `index`. The weight among the `inputs` may be packed.
    ///
    /// # Safety
    ///
    /// No other task may hold this panel of this block.
    unsafe fn compute(
        &self,
        worker: &mut Worker<S>,
        inputs: Sources<S::Elem>,
        (block, image): (&Block, &[S::Vector]),
        index: usize,
        destination: &Destination<S::Elem>,
    ) {
        let products = &self.products;
        let Worker { strip, own, sums, .. } = worker;
        let panel = &products.panels[index];
        let channels = channels_of::<S>(panel, products.tiling.result.channels);
        let writes = block.group.footprint(&products.tiling.result, &block.tile_rows);
        strip.fetches.clear();
        writes.areas(channels.clone()).for_each(|area| destination.queue(area, &mut strip.fetches));
        strip.fetches.spread_over(products.panel_steps(block));

        let first_buffer =
            (block.group.index * products.panels.len() + index) * products.chunks().len();
        let mut long_sums = LongSums::<S::Elem>::new();
        for (buffer, chunk) in (first_buffer..).zip(products.chunks()) {
            let weights = if self.is_packed {
                &cast_slice(inputs.weight)[buffer * products.weights.len..]
            } else {
                products.expand_weights(
                    strip,
                    inputs.weight,
                    block.group,
                    panel,
                    chunk.clone(),
                    own,
                );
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
        // SAFETY: the caller's contract.
        let mut results = unsafe { claim(destination, inputs.bias, block, channels) };
        products.contract(strip, block, panel, sums, &mut results);
    }
}

impl<S: Simd> Kernel<S::Elem, AsStored> for SharedImage<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.round * self.products.image_len() * size_of::<S::Vector>()
            + self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.round * self.products.panels.len()))
    }

    fn pack(&self, inputs: ConvInputs<Values<S::Elem>>) -> Option<Scratch<S::Elem>> {
        let weight = inputs.weight.full();
        self.is_packed.then(|| self.products.pack(self.workers, weight))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        packed: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let products = &self.products;
        let inputs = if self.is_packed {
            ConvInputs { weight: Values::Full(packed), ..inputs }
        } else {
            inputs
        };
        let destination = self.call.destination(inputs);
        let inputs = Sources::of(inputs);
        let mut images = Scratch::new(self.round * products.image_len());
        for round in parts(0..products.blocks(), self.round) {
            let blocks: Vec<_> = round.map(|index| products.block(index)).collect();
            self.expand_images(inputs.input, &blocks, &mut images);
            let grid = [products.panels.len(), blocks.len()];
            let worker = || Worker::new(products, self.own_len());
            self.workers.for_each_index(grid[0] * grid[1], worker, |worker, task| {
                let [panel, block] = unravel(task, grid);
                let image = &images[block * products.image_len()..];
                // SAFETY: any two tasks differ in their block or their panel.
                unsafe {
                    self.compute(worker, inputs, (&blocks[block], image), panel, &destination)
                };
            });
        }
        // SAFETY: the tasks cover every panel of every block.
        unsafe { destination.finish() }
    }
}
