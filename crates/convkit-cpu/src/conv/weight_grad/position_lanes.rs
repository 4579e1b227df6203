//! The weight gradient with neighbouring positions across the lanes, for few result channels.
//!
//! Sums are `[result channel][source channel][tap]`. Each stays a vector until its task ends.

#![allow(unsafe_code)]

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::ConvWeightGrad;
use convkit_geometry::operator::{InputAndGrad, Output};

use super::schedule::{Schedule, Tile};
use crate::context::Context;
use crate::conv::blocking::{Block, PerExtent};
use crate::conv::correlation::{Correlation, dot, rows};
use crate::conv::direct::PositionLanes;
use crate::conv::slab::Slab;
use crate::float::Float;
use crate::index::{Index, Matrix, Strided, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, runs, with_totals};
use crate::microkernel::lane_product;
use crate::output::Region;
use crate::parallel::Sharing;
use crate::parts::Area;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Task};
use crate::storage::{Stored, Values};

/// Each multiply-add here has its own load, so it takes longer than in a register tile.
const SLOWDOWN: f64 = 3.0;

pub(in crate::conv) fn by_position_lanes<S: Simd>(
    simd: S,
    correlation: Correlation,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let cells = context.tuning.weight_grad.grad_bytes / (2 * size_of::<S::Elem>());
    let channels = correlation.result_channels;
    let work = SLOWDOWN * correlation.multiply_adds;
    let schedule = Schedule::new::<S::Elem>(context, correlation, cells, channels, work);

    let grad_vectors = schedule.blocking.row_vectors::<S>();
    let sum_vectors =
        with_totals(schedule.tile_len(), schedule.split_blocks * runs(grad_vectors).len());
    let split_sum =
        schedule.split_sum::<S::Elem>((grad_vectors + sum_vectors) * size_of::<S::Vector>());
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
        PositionLanes::NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.split_sum.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.split_sum.sharing())
    }

    fn run(&self, inputs: InputAndGrad<Values<S::Elem>>, _: &[S::Elem]) -> Output<Stored<S::Elem>> {
        let worker = || Worker::new(self, inputs);
        let write = |totals: &[S::Elem], region: Region<S::Elem>| self.write(totals, region);
        // SAFETY: `write` stores every column of every row.
        unsafe { self.schedule.run(&self.split_sum, worker, Worker::accumulate, write) }
    }
}

impl<S: Simd> Plan<S> {
    /// Sums for each result channel.
    fn channel_sums(&self) -> usize {
        self.schedule.chunk * self.schedule.correlation.taps
    }

    fn write(&self, totals: &[S::Elem], mut region: Region<S::Elem>) {
        let Area { rows, len, .. } = region.area();
        for row in 0..rows {
            region.write::<S>(row, 0, &totals[row * self.channel_sums()..][..len]);
        }
    }
}

struct BlockTables {
    /// The window of each vector of cells.
    origins: Table,
    /// Where each row starts in a channel of the output's gradient.
    row_starts: Vec<usize>,
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    grad: Values<'a, S::Elem>,
    slab: Slab<'a, S::Elem>,
    /// One channel of one block of `grad`, with each row starting a vector.
    staged: Scratch<S::Vector>,
    lane_sums: Scratch<S::Vector>,
    tables: PerExtent<BlockTables>,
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
            staged: Scratch::new(schedule.blocking.row_vectors::<S>()),
            lane_sums: Scratch::new(schedule.tile_len()),
            tables: PerExtent::new(),
        }
    }

    fn accumulate(&mut self, task: Task, sums: &mut [S::Elem]) {
        let plan = self.plan;
        let (tile, blocks) = plan.schedule.task(&task);
        let mut long_sums: Vec<_> = tile.results.clone().map(|_| LongSums::new()).collect();
        for block in blocks {
            self.add_block(&tile, block, &mut long_sums);
        }
        for (long_sums, lane_sums) in
            long_sums.into_iter().zip(self.lane_sums.chunks_mut(plan.channel_sums()))
        {
            long_sums.finish(lane_sums);
        }
        for (sum, lanes) in
            sums.iter_mut().zip(cast_slice::<_, S::Elem>(&self.lane_sums).chunks(S::LANES))
        {
            *sum = lanes.iter().fold(S::Elem::ZERO, |sum, &lane| sum + lane);
        }
    }

    /// `long_sums` has one entry for each of the tile's result channels.
    fn add_block(&mut self, tile: &Tile, block: Block, long_sums: &mut [LongSums<S::Elem>]) {
        let Plan { simd, ref schedule, .. } = *self.plan;
        let correlation = &schedule.correlation;
        let result = correlation.result();
        let tables = self.tables.get(block.extent, || {
            // Lanes past the end of a row must add nothing.
            self.staged.fill(simd.zero());
            BlockTables {
                origins: schedule.slab.vector_origins(block.extent, S::LANES),
                row_starts: rows(block.extent).map(|row| dot(row, result.pitches)).collect(),
            }
        });
        let data = self.slab.load(simd, block.first_cell, schedule.slab_channels(tile));
        let taps = schedule.taps.first(tile.sources.len() * correlation.taps);
        let channel_sums = self.lane_sums.chunks_mut(self.plan.channel_sums()).zip(long_sums);
        for (channel, (lane_sums, long_sums)) in tile.results.clone().zip(channel_sums) {
            let channel = tile.group * correlation.result_channels + channel;
            let grad = self.grad.skip(block.start + channel * result.channel_pitch);
            stage(
                simd,
                grad,
                result.channel_pitch,
                &tables.row_starts,
                block.extent[3],
                &mut self.staged,
            );
            for run in runs(tables.origins.all().len()) {
                let store = long_sums.next_run(lane_sums);
                let windows = Matrix { data, outer: taps, depth: tables.origins.part(run.clone()) };
                let places = Strided { len: taps.len(), step: 1 };
                lane_product(simd, &self.staged[run], windows, (lane_sums, places), store, &mut ());
            }
        }
    }
}

/// Copies rows of `width` into whole vectors, and fetches those of the next channel.
fn stage<S: Simd>(
    simd: S,
    grad: Values<S::Elem>,
    channel_pitch: usize,
    row_starts: &[usize],
    width: usize,
    staged: &mut [S::Vector],
) {
    let padded_rows = cast_slice_mut(staged).chunks_mut(width.next_multiple_of(S::LANES));
    simd.vectorize(
        #[inline(always)]
        move || {
            for (row, &start) in padded_rows.zip(row_starts) {
                grad.prefetch(channel_pitch + start, width);
                grad.skip(start).gather(simd, &mut row[..width], 1);
            }
        },
    );
}
