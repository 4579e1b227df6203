//! The weight gradient: the forward product with windows and taps swapped.
//!
//! A task owns some source channels, some result channels and a share of the boxes. Few channels
//! would leave threads idle, so the boxes are split too, by a rule that reads only the shape, and
//! the shares are added in order at the end.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::blocking::{Blocking, PerExtent};
use super::correlation::{Correlation, dot, rows, unravel, volume};
use super::slab::{Slab, SlabLayout};
use crate::Element;
use crate::index::{Index, Matrix, Strided, Table};
use crate::long_sums::{LongSums, RUN, runs};
use crate::microkernel::{PANEL_VECTORS, Panel, lane_product, panel_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::rows::{gather, prefetch};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed};

/// One box of the output gradient, as a panel or as one channel: most of L1.
const GRAD_BYTES: usize = 20 << 10;
const SLAB_BYTES: usize = 128 << 10;
/// Source channels times taps in a task.
const TASK_ROWS: usize = 448;
/// All the shares' sums together, unless there is only one share.
const SHARES_BYTES: usize = 8 << 20;
/// Multiply-adds that make a share worth its place in the final sum.
const SHARE_WORK: f64 = 16e6;
const MOST_TASKS: usize = 192;

struct Plan<'a> {
    correlation: &'a Correlation,
    blocking: Blocking,
    slab: SlabLayout,
    /// Slab offset of each tap of each source channel.
    taps: Table,
    /// Source channels in a task.
    chunk: usize,
    task_channels: usize,
    share_blocks: usize,
}

struct Task {
    blocks: Range<usize>,
    group: usize,
    sources: Range<usize>,
    results: Range<usize>,
}

impl<'a> Plan<'a> {
    fn new<T>(correlation: &'a Correlation, cells: usize, task_channels: usize, work: f64) -> Self {
        let blocking = Blocking::new(correlation, cells);
        let slab = SlabLayout::new(correlation, blocking.size);
        let chunk =
            (TASK_ROWS / correlation.taps).min(SLAB_BYTES / (slab.channel_pitch * size_of::<T>()));
        let chunk = even_part(correlation.source_channels, chunk);
        let taps = slab.phases(correlation, chunk).remove(0).offsets;
        let mut plan = Self {
            correlation,
            share_blocks: blocking.len(),
            blocking,
            slab,
            taps,
            chunk,
            task_channels,
        };

        let tasks = ((work / SHARE_WORK) as usize).min(MOST_TASKS);
        let shares = tasks
            .div_ceil(plan.tiles())
            .min(SHARES_BYTES / (plan.tiles() * plan.task_sums() * size_of::<T>()));
        plan.share_blocks = plan.blocking.len().div_ceil(shares.max(1));
        plan
    }

    /// Shares, groups, chunks of source channels and parts of the result channels.
    fn grid(&self) -> [usize; 4] {
        [
            self.blocking.len().div_ceil(self.share_blocks),
            self.correlation.groups,
            self.correlation.source_channels.div_ceil(self.chunk),
            self.correlation.result_channels.div_ceil(self.task_channels),
        ]
    }

    /// Tasks in one share.
    fn tiles(&self) -> usize {
        self.grid()[1..].iter().product()
    }

    fn task_sums(&self) -> usize {
        self.chunk * self.correlation.taps * self.task_channels
    }

    fn task(&self, index: usize) -> Task {
        let [share, group, chunk, results] = unravel(index, self.grid());
        Task {
            blocks: part(self.blocking.len(), self.share_blocks, share),
            group,
            sources: part(self.correlation.source_channels, self.chunk, chunk),
            results: part(self.correlation.result_channels, self.task_channels, results),
        }
    }

    /// The task's source channels, numbered across groups.
    fn slab_channels(&self, task: &Task) -> Range<usize> {
        let first = task.group * self.correlation.source_channels;
        first + task.sources.start..first + task.sources.end
    }

    /// Has `accumulate` fill each task's sums, adds the shares, and has `write` store the totals.
    ///
    /// # Safety
    ///
    /// `write` must write the task's kernels, all of them and no others.
    #[allow(unsafe_code)]
    unsafe fn reduce<T: Element, W>(
        &self,
        worker: impl Fn() -> W + Sync,
        worker_bytes: usize,
        accumulate: impl Fn(&mut W, Task, &mut [T]) + Sync,
        write: impl Fn(Task, &[T], &Output<T>) + Sync,
    ) -> Vec<T> {
        let share_sums = self.tiles() * self.task_sums();
        let mut sums = Scratch::new(self.grid()[0] * share_sums);
        let slab_bytes = self.chunk * self.slab.channel_pitch * size_of::<T>();
        Workers::for_work(self.correlation.multiply_adds)
            .with_scratch(worker_bytes + slab_bytes)
            .for_each_with(
                sums.chunks_mut(self.task_sums()).enumerate(),
                worker,
                |worker, (task, sums)| accumulate(worker, self.task(task), sums),
            );

        let workers = Workers::for_work(8.0 * sums.len() as f64);
        let (totals, later_shares) = sums.split_at_mut(share_sums);
        let kernel = |output: &Output<T>| {
            workers.for_each(totals.chunks_mut(self.task_sums()).enumerate(), |(tile, totals)| {
                let mut long_sums = LongSums::<T>::new();
                for share in later_shares.chunks(share_sums) {
                    long_sums.make_room(1, totals);
                    totals
                        .iter_mut()
                        .zip(&share[tile * self.task_sums()..])
                        .for_each(|(total, sum)| *total += *sum);
                }
                long_sums.finish(totals);
                write(self.task(tile), totals, output);
            });
        };
        // SAFETY: the tasks of one share partition the weight, and the caller vouches for `write`.
        unsafe {
            Output::fill(self.correlation.kernel_start(self.correlation.groups, 0, 0), kernel)
        }
    }
}

/// Sums are `[panel][source channel][tap][vector]`; the output gradient is transposed box by box.
pub(super) fn by_channel_lanes<S: Simd>(
    simd: S,
    correlation: &Correlation,
    [input, grad]: [&[S::Elem]; 2],
) -> Vec<S::Elem> {
    const TASK_PANELS: usize = 4;
    let channels = correlation.result_channels;
    let pitch = correlation.result().channel_pitch;
    let panel_channels = PANEL_VECTORS * S::LANES;
    let task_channels = even_part(channels.div_ceil(panel_channels), TASK_PANELS) * panel_channels;
    // A box is one run of each sum.
    let cells = (GRAD_BYTES / (PANEL_VECTORS * size_of::<S::Vector>())).min(RUN);
    let plan = &Plan::new::<S::Elem>(correlation, cells, task_channels, correlation.multiply_adds);
    let panel_sums = plan.chunk * correlation.taps * PANEL_VECTORS;
    let vectors = |task: &Task| task.results.start / S::LANES..task.results.end.div_ceil(S::LANES);

    let worker = || {
        let panel = Scratch::<S::Vector>::new(volume(plan.blocking.size) * PANEL_VECTORS);
        (Slab::new(&plan.slab, input, plan.chunk), panel, PerExtent::new())
    };
    let accumulate = |(slab, panel, tables): &mut (Slab<_>, Scratch<_>, PerExtent<_>),
                      task: Task,
                      sums: &mut [S::Elem]| {
        let rows = task.sources.len() * correlation.taps;
        let mut long_sums = LongSums::<S::Elem>::new();
        for block in task.blocks.clone().map(|block| plan.blocking.block(block)) {
            let store = long_sums.next_run(sums);
            let (origins, runs) = tables.get(block.extent, || {
                (plan.slab.cell_origins(block.extent), plan.blocking.runs(block.extent))
            });
            let data = slab.load(simd, block.first_cell, plan.slab_channels(&task));
            let windows = Matrix { data, outer: plan.taps.first(rows), depth: origins.all() };
            for (vectors, sums) in parts(vectors(&task), PANEL_VECTORS)
                .zip(cast_slice_mut(sums).chunks_mut(panel_sums))
            {
                let width = vectors.len();
                for (column, vector) in vectors.enumerate() {
                    let grad =
                        &grad[block.start + (task.group * channels + vector * S::LANES) * pitch..];
                    let lanes = Lanes::of_vector::<S>(vector, channels, pitch);
                    let panel = &mut panel[column..];
                    simd.vectorize(
                        #[inline(always)]
                        move || {
                            for run in runs {
                                let put =
                                    |i: usize, vector| panel[(run.buffer + i) * width] = vector;
                                load_transposed(simd, &grad[run.tensor..], lanes, run.len, put);
                            }
                        },
                    );
                }
                let sum_rows = Strided { len: rows, step: PANEL_VECTORS };
                panel_product(simd, windows, Panel::dense(panel, width), sums, sum_rows, store);
            }
        }
        long_sums.finish(sums);
    };
    let write = |task: Task, totals: &[S::Elem], output: &Output<S::Elem>| {
        for (i, vector) in vectors(&task).enumerate() {
            let totals: &[S::Vector] =
                &cast_slice(totals)[i / PANEL_VECTORS * panel_sums + i % PANEL_VECTORS..];
            let start = correlation.kernel_start(task.group, task.sources.start, vector * S::LANES);
            let lanes = Lanes::of_vector::<S>(vector, channels, correlation.result_weight_pitch);
            let rows = task.sources.len() * correlation.taps;
            simd.vectorize(
                #[inline(always)]
                || {
                    output.write_transposed(simd, start, lanes, rows, |row| {
                        totals[row * PANEL_VECTORS]
                    })
                },
            );
        }
    };
    #[allow(unsafe_code)]
    // SAFETY: `write` stores every tap of the task's source channels for each of its result channels.
    unsafe {
        plan.reduce(worker, GRAD_BYTES, accumulate, write)
    }
}

/// Sums are `[result channel][source channel][tap]`, each kept as a vector until the task ends.
pub(super) fn by_position_lanes<S: Simd>(
    simd: S,
    correlation: &Correlation,
    [input, grad]: [&[S::Elem]; 2],
) -> Vec<S::Elem> {
    /// Each multiply-add here has its own load, so it takes longer than in a register tile.
    const SLOWDOWN: f64 = 3.0;
    let channels = correlation.result_channels;
    let result = correlation.result();
    let cells = GRAD_BYTES / (2 * size_of::<S::Elem>());
    let plan =
        &Plan::new::<S::Elem>(correlation, cells, channels, SLOWDOWN * correlation.multiply_adds);
    let channel_sums = plan.chunk * correlation.taps;

    let worker = || {
        let vectors = Scratch::<S::Vector>::new(plan.blocking.row_vectors::<S>());
        (
            Slab::new(&plan.slab, input, plan.chunk),
            vectors,
            Scratch::<S::Vector>::new(plan.task_sums()),
            PerExtent::new(),
        )
    };
    let accumulate = |(slab, vectors, lane_sums, tables): &mut (
        Slab<_>,
        Scratch<S::Vector>,
        Scratch<S::Vector>,
        PerExtent<_>,
    ),
                      task: Task,
                      sums: &mut [S::Elem]| {
        let mut long_sums: Vec<_> =
            task.results.clone().map(|_| LongSums::<S::Elem>::new()).collect();
        for block in task.blocks.clone().map(|block| plan.blocking.block(block)) {
            let (origins, row_starts) = tables.get(block.extent, || {
                // Lanes past the end of a row must add nothing.
                vectors.fill(simd.zero());
                let row_starts: Vec<usize> =
                    rows(block.extent).map(|row| dot(row, result.pitches)).collect();
                (plan.slab.vector_origins(block.extent, S::LANES), row_starts)
            });
            let data = slab.load(simd, block.first_cell, plan.slab_channels(&task));
            let taps = plan.taps.first(task.sources.len() * correlation.taps);
            let width = block.extent[3];
            let channel_sums = lane_sums.chunks_mut(channel_sums).zip(&mut long_sums);
            for (channel, (lane_sums, long_sums)) in task.results.clone().zip(channel_sums) {
                let grad =
                    &grad[block.start + (task.group * channels + channel) * result.channel_pitch..];
                let padded_rows =
                    cast_slice_mut(vectors).chunks_mut(width.next_multiple_of(S::LANES));
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        for (row, &start) in padded_rows.zip(row_starts) {
                            prefetch(grad, result.channel_pitch + start, width);
                            gather(simd, &mut row[..width], &grad[start..], 1);
                        }
                    },
                );
                for run in runs(origins.all().len()) {
                    let store = long_sums.next_run(lane_sums);
                    let windows = Matrix { data, outer: taps, depth: origins.part(run.clone()) };
                    lane_product(simd, &vectors[run], windows, lane_sums, store);
                }
            }
        }
        for (long_sums, lane_sums) in long_sums.into_iter().zip(lane_sums.chunks_mut(channel_sums))
        {
            long_sums.finish(lane_sums);
        }
        for (sum, lanes) in
            sums.iter_mut().zip(cast_slice::<_, S::Elem>(lane_sums).chunks(S::LANES))
        {
            *sum = lanes.iter().fold(S::Elem::ZERO, |sum, &lane| sum + lane);
        }
    };
    let write = |task: Task, totals: &[S::Elem], output: &Output<S::Elem>| {
        for (channel, totals) in task.results.zip(totals.chunks(channel_sums)) {
            let start = correlation.kernel_start(task.group, task.sources.start, channel);
            output.write::<S>(start, &totals[..task.sources.len() * correlation.taps]);
        }
    };
    #[allow(unsafe_code)]
    // SAFETY: `write` stores every tap of the task's source channels for each of its result channels.
    unsafe {
        plan.reduce(
            worker,
            GRAD_BYTES + plan.task_sums() * size_of::<S::Vector>(),
            accumulate,
            write,
        )
    }
}
