//! The weight gradient. A task is one vector of channels in one split of the blocks.

#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::ConvWeightGrad;
use convkit_geometry::operator::{InputAndGrad, Output as Outputs};

use super::padded::{BoxLayout, NAME, PaddedBox};
use crate::context::Context;
use crate::conv::blocking::{Block, Blocking, PerExtent, Span};
use crate::conv::correlation::{Correlation, volume};
use crate::fetch_queue::FetchQueue;
use crate::index::{Matrix, Strided, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, runs};
use crate::microkernel::{LANE_ROWS, lane_product};
use crate::output::Output;
use crate::parallel::Sharing;
use crate::parts::{Area, part};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Splitting, Task};
use crate::storage::{Stored, Values};
use crate::transpose::Lanes;

/// Enough to keep 64 threads busy.
const TASKS: usize = 256;

pub(in crate::conv) fn plan_weight_grad<S: Simd>(
    simd: S,
    correlation: Correlation,
    blocking: Blocking,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let layout = BoxLayout::new(&correlation, blocking.size);
    let taps = layout.phases::<S>(&correlation).remove(0).offsets;
    let tiles = correlation.groups.div_ceil(S::LANES);
    let split_blocks = blocking.len().div_ceil(TASKS.div_ceil(tiles));
    let splitting = Splitting {
        splits: blocking.len().div_ceil(split_blocks),
        tiles,
        tile_len: correlation.taps * S::LANES,
        task_tiles: 1,
        compensated: true,
    };
    let grads_bytes = volume(blocking.size) * (size_of::<S::Vector>() + 2 * size_of::<usize>());
    let split_sum = SplitSum::new::<S::Elem>(
        context,
        splitting,
        correlation.workers(context),
        layout.bytes::<S>() + grads_bytes,
    );
    Plan { simd, context: *context, correlation, blocking, layout, taps, split_blocks, split_sum }
        .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    correlation: Correlation,
    blocking: Blocking,
    layout: BoxLayout,
    /// The offset of each in the box.
    taps: Table,
    split_blocks: usize,
    split_sum: SplitSum,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = ConvWeightGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.split_sum.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.split_sum.sharing())
    }

    fn run(
        &self,
        inputs: InputAndGrad<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> Outputs<Stored<S::Elem>> {
        let simd = self.simd;
        let Correlation { groups, taps, .. } = self.correlation;
        let output = Output::new(&self.context, groups * taps);
        self.split_sum.run(
            || Worker::new(self, inputs),
            Worker::accumulate,
            |vector, totals| {
                let channels = part(groups, S::LANES, vector);
                // SAFETY: vectors do not overlap, and each comes here once.
                let mut region =
                    unsafe { output.region(Area::block(channels.clone(), 0..taps, taps)) };
                let totals: &[S::Vector] = cast_slice(totals);
                simd.vectorize(
                    #[inline(always)]
                    || region.write_transposed(simd, 0..channels.len(), 0..taps, |tap| totals[tap]),
                );
            },
        );
        // SAFETY: the vectors cover the weight, and each writes all its taps.
        Outputs { output: Stored::Full(unsafe { output.finish() }) }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: InputAndGrad<Values<'a, S::Elem>>,
    padded: PaddedBox<'a, S>,
    /// A vector for each cell of a block.
    grads: Scratch<S::Vector>,
    tables: PerExtent<(Table, Vec<Span>)>,
    fetches: FetchQueue,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: InputAndGrad<Values<'a, S::Elem>>) -> Self {
        Self {
            plan,
            inputs,
            padded: PaddedBox::new(plan.simd, &plan.layout, inputs.input),
            grads: Scratch::new(volume(plan.blocking.size)),
            tables: PerExtent::new(),
            fetches: FetchQueue::new(),
        }
    }

    fn accumulate(&mut self, task: Task, sums: &mut [S::Elem]) {
        let blocking = &self.plan.blocking;
        let mut long_sums = LongSums::new();
        let mut blocks = part(blocking.len(), self.plan.split_blocks, task.split)
            .map(|block| blocking.block(block))
            .peekable();
        let first = blocks.peek().copied();
        while let Some(block) = blocks.next() {
            let vector = task.tiles.start;
            let next =
                blocks.peek().map_or((first.unwrap_or(block), vector + 1), |&next| (next, vector));
            self.add_block((block, vector), next, cast_slice_mut(sums), &mut long_sums);
        }
        long_sums.finish(sums);
    }

    /// Adds one vector of one block, and fetches the `next`.
    fn add_block(
        &mut self,
        (block, vector): (Block, usize),
        next: (Block, usize),
        sums: &mut [S::Vector],
        long_sums: &mut LongSums<S::Elem>,
    ) {
        let plan = self.plan;
        let simd = plan.simd;
        let (origins, spans) = self.tables.get(block.extent, || {
            (plan.layout.origins::<S>(block.extent), plan.blocking.spans(block.extent))
        });
        let pitch = plan.correlation.result().channel_pitch;
        let lanes = Lanes::of_vector::<S>(vector, plan.correlation.groups, pitch);
        self.padded.load(block.first_cell, vector);
        self.fetches.clear();
        for area in self.padded.areas(next.0.first_cell, next.1) {
            self.inputs.input.queue(area, &mut self.fetches);
        }
        for span in spans {
            let start = |(block, vector): (Block, usize)| {
                block.start + vector * S::LANES * pitch + span.tensor
            };
            let grad = self.inputs.grad.skip(start((block, vector)));
            let grads = &mut self.grads[span.buffer..][..span.len];
            simd.vectorize(
                #[inline(always)]
                move || {
                    grad.load_transposed(simd, lanes, grads.len(), |i, column| grads[i] = column)
                },
            );
            self.inputs.grad.queue(
                Area { start: start(next), rows: S::LANES, pitch, len: span.len },
                &mut self.fetches,
            );
        }
        self.fetches.spread_over(volume(block.extent) * sums.len().div_ceil(LANE_ROWS));

        let places = Strided { len: sums.len(), step: 1 };
        for run in runs(volume(block.extent)) {
            let store = long_sums.next_run(sums);
            let windows = Matrix {
                data: self.padded.entries(),
                outer: plan.taps.all(),
                depth: origins.part(run.clone()),
            };
            lane_product(simd, &self.grads[run], windows, (sums, places), store, &mut self.fetches);
        }
    }
}
