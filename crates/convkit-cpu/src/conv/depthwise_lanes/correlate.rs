//! The forward pass and the input gradient. A task is one block of one vector of channels.

#![allow(unsafe_code)]

use std::array::from_fn;

use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::padded::{BoxLayout, NAME, PaddedBox, Phase};
use crate::context::Context;
use crate::conv::blocking::{Block, Blocking, PerExtent, Span};
use crate::conv::correlation::{Correlation, Dims, dense_pitches, dot, points, volume};
use crate::conv::epilogue::{ChannelSums, Destination, Target};
use crate::conv::sources::Sources;
use crate::fetch_queue::FetchQueue;
use crate::index::{Matrix, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::microkernel::{LANE_ROWS, Store, lane_product};
use crate::parallel::{Sharing, Workers};
use crate::parts::{Area, part, unravel};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};
use crate::transpose::{Lanes, load_transposed};

pub(in crate::conv) fn plan<S: Simd>(
    simd: S,
    correlation: Correlation,
    blocking: Blocking,
    conv: &Conv,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let layout = BoxLayout::new(&correlation, blocking.size);
    let phases = layout.phases::<S>(&correlation);
    let positions = volume(blocking.size) * phases.len();
    let sums_bytes = positions * (size_of::<S::Vector>() + 4 * size_of::<usize>());
    let targets_bytes = 3 * blocking.result_rows() * size_of::<Target<S::Elem>>();
    let workers =
        correlation.workers(context).with_scratch(layout.bytes::<S>() + sums_bytes + targets_bytes);
    Plan { simd, context: *context, conv: *conv, correlation, blocking, layout, phases, workers }
        .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    conv: Conv,
    correlation: Correlation,
    blocking: Blocking,
    layout: BoxLayout,
    phases: Vec<Phase>,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.blocking.len() * self.correlation.groups.div_ceil(S::LANES)))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let destination =
            Destination::new(&self.context, &self.conv, inputs).faulted_in(&self.context);
        let inputs = Sources::of(inputs);
        let grid = [self.blocking.len(), self.correlation.groups.div_ceil(S::LANES)];
        let worker = || Worker::new(self, inputs);
        self.workers.for_each_index(grid[0] * grid[1], worker, |worker, task| {
            let [block, vector] = unravel(task, grid);
            // SAFETY: any two tasks differ in their block or their vector.
            unsafe { worker.compute(&destination, self.blocking.block(block), vector) };
        });
        // SAFETY: the tasks cover the result, and each stores all of its targets.
        unsafe { destination.finish() }
    }
}

/// What depends only on a block's extent.
struct Tables {
    /// For each phase, the windows of its cells and their places among the sums.
    phases: Vec<[Table; 2]>,
    spans: Vec<Span>,
}

impl<S: Simd> Plan<S> {
    fn tables(&self, extent: Dims) -> Tables {
        let steps = self.correlation.phases();
        let of_phase = |phase: &Phase| {
            let cells = self.blocking.cells_in_phase(extent, phase.place);
            let position =
                |cell: Dims| from_fn(|axis| cell[axis] * steps[axis] + phase.place[axis]);
            let sums = points(cells).map(|cell| dot(position(cell), dense_pitches(extent)));
            [self.layout.origins::<S>(cells), sums.collect()]
        };
        Tables {
            phases: self.phases.iter().map(of_phase).collect(),
            spans: self.blocking.spans(extent),
        }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: Sources<'a, S::Elem>,
    padded: PaddedBox<'a, S>,
    /// A vector for each tap.
    kernel: Vec<S::Vector>,
    /// Those of one phase.
    weights: Vec<S::Vector>,
    sums: Scratch<S::Vector>,
    tables: PerExtent<Tables>,
    targets: Vec<Target<'a, S::Elem>>,
    fetches: FetchQueue,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: Sources<'a, S::Elem>) -> Self {
        Self {
            plan,
            inputs,
            padded: PaddedBox::new(plan.simd, &plan.layout, inputs.input),
            kernel: vec![plan.simd.zero(); plan.correlation.taps],
            weights: Vec::new(),
            sums: Scratch::new(volume(plan.blocking.size) * plan.phases.len()),
            tables: PerExtent::new(),
            targets: Vec::new(),
            fetches: FetchQueue::new(),
        }
    }

    /// # Safety
    ///
    /// No other task may hold this `vector` of channels of this `block`.
    unsafe fn compute(
        &mut self,
        destination: &'a Destination<S::Elem>,
        block: Block,
        vector: usize,
    ) {
        let plan = self.plan;
        let simd = plan.simd;
        let channels = part(plan.correlation.groups, S::LANES, vector);
        let bias = self.load_parameters(vector);
        self.padded.load(block.first_cell, vector);
        let tables = self.tables.get(block.extent, || plan.tables(block.extent));

        let pitch = plan.correlation.result().channel_pitch;
        self.targets.clear();
        self.fetches.clear();
        for area in self.padded.areas(block.first_cell, vector + 1) {
            self.inputs.input.queue(area, &mut self.fetches);
        }
        for span in &tables.spans {
            let start = block.start + channels.start * pitch + span.tensor;
            // SAFETY: the caller's contract, and a block's spans do not overlap.
            let target = unsafe {
                destination.target(Area { start, rows: channels.len(), pitch, len: span.len })
            };
            target.queue(0..channels.len(), &mut self.fetches);
            self.targets.push(target);
        }
        self.fetches.spread_over(
            volume(block.extent) * plan.correlation.taps / (plan.phases.len() * LANE_ROWS),
        );

        for (phase, [origins, places]) in plan.phases.iter().zip(&tables.phases) {
            self.weights.clear();
            self.weights.extend(phase.taps.iter().map(|&tap| self.kernel[tap]));
            let windows = Matrix {
                data: self.padded.entries(),
                outer: origins.all(),
                depth: phase.offsets.all(),
            };
            lane_product(
                simd,
                &self.weights,
                windows,
                (&mut self.sums, places.all()),
                Store::Overwrite,
                &mut self.fetches,
            );
        }
        for (span, target) in tables.spans.iter().zip(&mut self.targets) {
            let sums = ChannelSums { vectors: &self.sums[span.buffer..], pitch: 1, bias };
            target.store_channels(simd, 0..channels.len(), sums);
        }
    }

    /// Fills the kernel, and returns the bias.
    fn load_parameters(&mut self, vector: usize) -> S::Vector {
        let simd = self.plan.simd;
        let Correlation { groups, taps, .. } = self.plan.correlation;
        let lanes = Lanes::of_vector::<S>(vector, groups, taps);
        let kernels = &self.inputs.weight[vector * S::LANES * taps..];
        let bias = self.inputs.bias.map_or(&[][..], |bias| &bias[vector * S::LANES..]);
        simd.vectorize(
            #[inline(always)]
            || {
                load_transposed(simd, kernels, lanes, taps, |tap, weights| {
                    self.kernel[tap] = weights
                });
                if bias.is_empty() { simd.zero() } else { simd.load_partial(bias) }
            },
        )
    }
}
