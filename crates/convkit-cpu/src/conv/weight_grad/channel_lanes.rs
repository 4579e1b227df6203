//! The weight gradient with result channels across the lanes.
//!
//! Sums are `[panel][source channel][tap][vector]`. The output's gradient is transposed into a
//! panel, block by block.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::ConvWeightGrad;
use convkit_geometry::operator::{InputAndGrad, Output};

use super::schedule::Schedule;
use crate::context::Context;
use crate::conv::blocking::{Block, PerExtent, Span};
use crate::conv::correlation::{Correlation, volume};
use crate::conv::direct::ChannelLanes;
use crate::conv::slab::Slab;
use crate::index::{Matrix, Strided, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, RUN, with_totals};
use crate::microkernel::{PANEL_VECTORS, Panel, panel_product};
use crate::output::Region;
use crate::parallel::Sharing;
use crate::parts::{Area, even_part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Task};
use crate::storage::{Stored, Values};
use crate::transpose::Lanes;

const TILE_PANELS: usize = 4;

pub(in crate::conv) fn by_channel_lanes<S: Simd>(
    simd: S,
    correlation: Correlation,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let panel_channels = PANEL_VECTORS * S::LANES;
    let panels = correlation.result_channels.div_ceil(panel_channels);
    let tile_channels = even_part(panels, TILE_PANELS) * panel_channels;
    let cell_bytes = PANEL_VECTORS * size_of::<S::Vector>();
    // A block is one run of each sum.
    let cells = (context.tuning.weight_grad.grad_bytes / cell_bytes).min(RUN);
    let work = correlation.multiply_adds;
    let schedule = Schedule::new::<S::Elem>(context, correlation, cells, tile_channels, work);

    let sums_bytes = schedule.tile_len() * size_of::<S::Elem>();
    let totals_bytes = with_totals(sums_bytes, schedule.split_blocks) - sums_bytes;
    let split_sum =
        schedule.split_sum::<S::Elem>(volume(schedule.blocking.size) * cell_bytes + totals_bytes);
    Plan { simd, schedule, split_sum }.erased()
}

struct Plan<S> {
    simd: S,
    schedule: Schedule,
    split_sum: SplitSum,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = ConvWeightGrad;

    fn name(&self) -> &'static str {
        ChannelLanes::NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.split_sum.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.split_sum.sharing())
    }

    fn run(&self, inputs: InputAndGrad<Values<S::Elem>>, _: &[S::Elem]) -> Output<Stored<S::Elem>> {
        let worker = || Worker::new(self, inputs);
        let write =
            |totals: &[S::Elem], region: Region<S::Elem>| self.write(cast_slice(totals), region);
        // SAFETY: `write` stores every column of every row.
        unsafe { self.schedule.run(&self.split_sum, worker, Worker::accumulate, write) }
    }
}

impl<S: Simd> Plan<S> {
    /// Vectors of one panel's sums.
    fn panel_sums(&self) -> usize {
        self.schedule.chunk * self.schedule.correlation.taps * PANEL_VECTORS
    }

    fn write(&self, totals: &[S::Vector], mut region: Region<S::Elem>) {
        let simd = self.simd;
        let Area { rows, len, .. } = region.area();
        for (vector, rows) in parts(0..rows, S::LANES).enumerate() {
            let totals =
                &totals[vector / PANEL_VECTORS * self.panel_sums() + vector % PANEL_VECTORS..];
            simd.vectorize(
                #[inline(always)]
                || region.write_transposed(simd, rows, 0..len, |tap| totals[tap * PANEL_VECTORS]),
            );
        }
    }

    /// Fills `panel` with some `vectors` of the channels of `grad`, which starts at one group's.
    fn transpose(
        &self,
        grad: Values<S::Elem>,
        block: Block,
        spans: &[Span],
        vectors: Range<usize>,
        panel: &mut [S::Vector],
    ) {
        let simd = self.simd;
        let correlation = &self.schedule.correlation;
        let pitch = correlation.result().channel_pitch;
        let width = vectors.len();
        for (column, vector) in vectors.enumerate() {
            let grad = grad.skip(block.start + vector * S::LANES * pitch);
            let lanes = Lanes::of_vector::<S>(vector, correlation.result_channels, pitch);
            let panel = &mut panel[column..];
            simd.vectorize(
                #[inline(always)]
                move || {
                    for span in spans {
                        let put = |i: usize, vector| panel[(span.buffer + i) * width] = vector;
                        grad.skip(span.tensor).load_transposed(simd, lanes, span.len, put);
                    }
                },
            );
        }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    grad: Values<'a, S::Elem>,
    slab: Slab<'a, S::Elem>,
    panel: Scratch<S::Vector>,
    origins: PerExtent<Table>,
    spans: PerExtent<Vec<Span>>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(
        plan: &'a Plan<S>,
        InputAndGrad { input, grad }: InputAndGrad<Values<'a, S::Elem>>,
    ) -> Self {
        let schedule = &plan.schedule;
        Self {
            plan,
            grad,
            slab: Slab::new(&schedule.slab, input, schedule.chunk),
            panel: Scratch::new(volume(schedule.blocking.size) * PANEL_VECTORS),
            origins: PerExtent::new(),
            spans: PerExtent::new(),
        }
    }

    fn accumulate(&mut self, task: Task, sums: &mut [S::Elem]) {
        let plan = self.plan;
        let schedule = &plan.schedule;
        let correlation = &schedule.correlation;
        let (tile, blocks) = schedule.task(&task);
        let grad = self
            .grad
            .skip(tile.group * correlation.result_channels * correlation.result().channel_pitch);
        let vectors = tile.results.start / S::LANES..tile.results.end.div_ceil(S::LANES);
        let sum_rows = Strided { len: tile.sources.len() * correlation.taps, step: PANEL_VECTORS };
        let mut long_sums = LongSums::<S::Elem>::new();
        for block in blocks {
            let store = long_sums.next_run(sums);
            let origins =
                self.origins.get(block.extent, || schedule.slab.cell_origins(block.extent));
            let spans = self.spans.get(block.extent, || schedule.blocking.spans(block.extent));
            let data = self.slab.load(plan.simd, block.first_cell, schedule.slab_channels(&tile));
            let windows =
                Matrix { data, outer: schedule.taps.first(sum_rows.len), depth: origins.all() };
            let panel_sums = cast_slice_mut(sums).chunks_mut(plan.panel_sums());
            for (vectors, sums) in parts(vectors.clone(), PANEL_VECTORS).zip(panel_sums) {
                plan.transpose(grad, block, spans, vectors.clone(), &mut self.panel);
                let panel = Panel::dense(&self.panel, vectors.len());
                panel_product(plan.simd, windows, panel, sums, sum_rows, store);
            }
        }
        long_sums.finish(sums);
    }
}
