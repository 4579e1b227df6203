//! The weight gradient of a sparse convolution.
//!
//! A task sums some taps over one split of the blocks. A tap's sums are `[input channel][vector]`.

#![allow(unsafe_code)]

use bytemuck::cast_slice_mut;
use convkit_geometry::operator::{InputAndGrad, Output as Outputs};
use convkit_geometry::sparse::{Links, SparseGeometry, SparseWeightGrad, TapBlock};

use super::conv::NAME;
use crate::context::Context;
use crate::copy::gather;
use crate::index::{Gathered, Matrix, Strided};
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::microkernel::{PANEL_VECTORS, Panel, Store, panel_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{Area, even_part, part, parts};
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Splitting, Task};

const MOST_TASKS: usize = 96;
/// Pairs in one running sum.
const PAIRS: usize = 96;
/// The sums of a task, unless one tap's are more.
const TASK_BYTES: usize = 512 << 10;

pub(crate) fn plan_weight_grad<S: Simd>(
    simd: S,
    operator: &SparseWeightGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
    let taps = map.tap_count();
    let blocks = map.output_rows().div_ceil(Links::BLOCK_ROWS);
    let vectors = outputs.div_ceil(S::LANES);
    let tap_bytes = inputs * vectors * size_of::<S::Vector>();
    let work = map.pair_count() as f64 * (inputs.max(16) * outputs) as f64;
    let tasks = ((work / context.tuning.sparse_task_work) as usize).clamp(1, MOST_TASKS);
    let splits = tasks.min(context.tuning.splits_bytes / (taps * tap_bytes)).min(blocks).max(1);
    let task_taps = even_part(taps, (taps * splits / tasks).min(TASK_BYTES / tap_bytes));

    let tile_len = inputs * vectors * S::LANES;
    let splitting =
        Splitting { splits, tiles: taps, tile_len, task_tiles: task_taps, compensated: false };
    // The staged gradients, and the totals of long sums.
    let worker_bytes = PAIRS * vectors * size_of::<S::Vector>() + task_taps * tap_bytes;
    let split_sum = SplitSum::new::<S::Elem>(
        context,
        splitting,
        Workers::for_work(context, work),
        worker_bytes,
    );
    let geometry = operator.geometry.clone();
    Plan {
        simd,
        context: *context,
        geometry,
        vectors,
        split_blocks: blocks.div_ceil(splits),
        split_sum,
    }
    .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    geometry: SparseGeometry,
    /// Vectors that hold the output channels.
    vectors: usize,
    split_blocks: usize,
    split_sum: SplitSum,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = SparseWeightGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.split_sum.scratch_bytes()
    }

    fn run(&self, tensors: InputAndGrad<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let SparseGeometry { ref map, inputs, outputs } = self.geometry;
        // The first use builds them, on all threads, so it must not be inside a task.
        let blocks = map.links().blocks();
        let output = Output::new(&self.context, map.tap_count() * inputs * outputs);
        let worker =
            || Worker { plan: self, blocks, tensors, grads: Scratch::zeros(PAIRS * self.vectors) };
        self.split_sum.run(worker, Worker::accumulate, |tap, totals| {
            let area =
                Area { start: tap * inputs * outputs, rows: inputs, pitch: outputs, len: outputs };
            // SAFETY: each tap comes here once.
            let mut region = unsafe { output.region(area) };
            for (row, totals) in totals.chunks(self.vectors * S::LANES).enumerate() {
                region.write::<S>(row, 0, &totals[..outputs]);
            }
        });
        // SAFETY: every row of every tap was written.
        Outputs { output: unsafe { output.finish() } }
    }
}

/// One thread's buffer, and what it reads.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    blocks: &'a [TapBlock],
    tensors: InputAndGrad<&'a [S::Elem]>,
    /// The gradient's row of each of some pairs, in whole vectors.
    grads: Scratch<S::Vector>,
}

impl<S: Simd> Worker<'_, S> {
    fn accumulate(&mut self, task: Task, sums: &mut [S::Elem]) {
        let plan = self.plan;
        let tap_len = plan.geometry.inputs * plan.vectors;
        let sums: &mut [S::Vector] = cast_slice_mut(sums);
        sums.fill(plan.simd.zero());
        let mut long_sums: Vec<_> =
            task.tiles.clone().map(|_| LongSums::<S::Elem>::new()).collect();
        // The last splits may have no block.
        let blocks = self.blocks.get(part(self.blocks.len(), plan.split_blocks, task.split));
        for block in blocks.unwrap_or_default() {
            for (tap, (sums, long_sums)) in
                task.tiles.clone().zip(sums.chunks_mut(tap_len).zip(&mut long_sums))
            {
                let (sources, results) = block.lists.of(tap);
                for (sources, results) in sources.chunks(PAIRS).zip(results.chunks(PAIRS)) {
                    long_sums.make_room(1, sums);
                    self.stage(block.rows.start, sources, results);
                    self.multiply(sources, sums);
                }
            }
        }
        for (long_sums, sums) in long_sums.into_iter().zip(sums.chunks_mut(tap_len)) {
            long_sums.finish(sums);
        }
    }

    /// Gathers the gradients of `results`, which count from `first_row`, and fetches the `sources`.
    fn stage(&mut self, first_row: usize, sources: &[u32], results: &[u32]) {
        let Plan { simd, geometry: SparseGeometry { inputs, outputs, .. }, vectors, .. } =
            *self.plan;
        let features = self.tensors.input;
        let grad = &self.tensors.grad[first_row * outputs..];
        let rows = self.grads.chunks_exact_mut(vectors);
        simd.vectorize(
            #[inline(always)]
            move || {
                for ((row, &result), &source) in rows.zip(results).zip(sources) {
                    prefetch(features, source as usize * inputs, inputs);
                    gather(
                        simd,
                        &mut cast_slice_mut(row)[..outputs],
                        &grad[result as usize * outputs..],
                        1,
                    );
                }
            },
        );
    }

    /// Adds the products of the rows of `sources` with the staged gradients.
    fn multiply(&self, sources: &[u32], sums: &mut [S::Vector]) {
        let Plan { simd, geometry: SparseGeometry { inputs, .. }, vectors, .. } = *self.plan;
        let columns = Matrix {
            data: self.tensors.input,
            outer: Strided { len: inputs, step: 1 },
            depth: Gathered::new(sources, inputs),
        };
        let sum_rows = Strided { len: inputs, step: vectors };
        for panel in parts(0..vectors, PANEL_VECTORS) {
            let grads =
                Panel { data: &self.grads[panel.start..], pitch: vectors, width: panel.len() };
            panel_product(simd, columns, grads, &mut sums[panel.start..], sum_rows, Store::Add);
        }
    }
}
