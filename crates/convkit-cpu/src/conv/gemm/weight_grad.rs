//! The weight gradient: the rows of a panel times the transposed gradient of its cells.
//!
//! A task owns a tile of the weight, and one split of the blocks. Its sums have a row for each tap of
//! each source channel, and the result channels across the lanes.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::conv::ConvWeightGrad;
use convkit_geometry::operator::{InputAndGrad, Output as Outputs};

use super::panel::{Panel, Unfolding};
use super::plan::NAME;
use super::terms::Terms;
use super::tile::{Sums, Weights, multiply, tile_rows, tile_vectors};
use crate::context::Context;
use crate::conv::correlation::{Correlation, volume};
use crate::fetch_queue::FetchQueue;
use crate::index::{Matrix, Strided, Table};
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, RUN, with_totals};
use crate::output::Output;
use crate::parallel::Sharing;
use crate::parts::{Area, even_part, part, parts, unravel};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Splitting, Task};
use crate::storage::{Stored, Values};
use crate::transpose::Lanes;
use crate::tuning;

/// Enough to keep 64 threads busy.
const MOST_TASKS: usize = 256;
/// With fewer rows in a tile, transposing the gradient would dominate.
const FEWEST_ROWS: usize = 32;

/// How the weight is cut into tiles.
#[derive(Clone, Copy)]
struct Tiling {
    /// Source channels in a tile.
    chunk: usize,
    /// Of result channels in a tile.
    vectors: usize,
}

impl Tiling {
    fn for_the_cache<S: Simd>(correlation: &Correlation, tuning: &tuning::Gemm) -> Self {
        let chunk = even_part(correlation.source_channels, tuning.grad_rows / correlation.taps);
        let row_bytes = chunk * correlation.taps * size_of::<S::Vector>();
        let fitting_vectors = (tuning.sums_bytes / row_bytes)
            .min(tuning.grad_rows / S::LANES)
            .max(1)
            .next_multiple_of(tile_vectors::<S>());
        let vectors = even_part(correlation.result_channels.div_ceil(S::LANES), fitting_vectors);
        Self { chunk, vectors }
    }

    /// Halves the longer side of a tile until there are `wanted` tiles, or they are too small.
    fn with_tiles<S: Simd>(mut self, correlation: &Correlation, wanted: usize) -> Self {
        while self.tiles::<S>(correlation) < wanted {
            let rows = self.chunk * correlation.taps;
            let can_shorten = self.chunk > 1 && rows >= 2 * FEWEST_ROWS;
            if self.vectors > tile_vectors::<S>()
                && (self.vectors * S::LANES > rows || !can_shorten)
            {
                self.vectors = self.vectors.div_ceil(2);
            } else if can_shorten {
                self.chunk = self.chunk.div_ceil(2);
            } else {
                break;
            }
        }
        self
    }

    /// Groups, chunks of source channels and parts of the result channels.
    fn grid<S: Simd>(self, correlation: &Correlation) -> [usize; 3] {
        [
            correlation.groups,
            correlation.source_channels.div_ceil(self.chunk),
            correlation.result_channels.div_ceil(self.vectors * S::LANES),
        ]
    }

    fn tiles<S: Simd>(self, correlation: &Correlation) -> usize {
        self.grid::<S>(correlation).iter().product()
    }

    /// Of one vector's sums, for every row of a tile.
    fn column_bytes<S: Simd>(self, correlation: &Correlation) -> usize {
        self.chunk * correlation.taps * size_of::<S::Vector>()
    }

    /// Of a tile's sums.
    fn bytes<S: Simd>(self, correlation: &Correlation) -> usize {
        self.vectors * self.column_bytes::<S>(correlation)
    }
}

pub(in crate::conv) fn plan_weight_grad<S: Simd>(
    simd: S,
    correlation: Correlation,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let tuning = context.tuning.gemm;
    let cells = volume(correlation.cells());
    let tiling = Tiling::for_the_cache::<S>(&correlation, &tuning);
    let most_cells = tuning.grad_cells * tuning.lengthening(tiling.chunk * correlation.taps);
    // A block is one run of each sum.
    let block_vectors = even_part(
        cells.div_ceil(S::LANES),
        (tuning.panel_bytes / 2 / tiling.column_bytes::<S>(&correlation))
            .min(most_cells.min(RUN) / S::LANES),
    );
    let block = block_vectors * S::LANES;
    let blocks = cells.div_ceil(block);

    let tiles = tiling.tiles::<S>(&correlation);
    let tasks =
        ((correlation.work() / context.tuning.weight_grad.task_work) as usize).min(MOST_TASKS);
    let most_splits = tasks
        .div_ceil(tiles)
        .min(context.tuning.splits_bytes / (tiles * tiling.bytes::<S>(&correlation)))
        .min(cells / tuning.fewest_split_cells);
    let split_blocks = blocks.div_ceil(most_splits.max(1));
    let splits = blocks.div_ceil(split_blocks);

    // The blocks and splits fix the order of each sum, so the tiles may depend on the threads.
    let workers = correlation.workers(context);
    let tiling = tiling.with_tiles::<S>(&correlation, workers.count().div_ceil(splits));
    let Tiling { chunk, vectors } = tiling;
    let grid = tiling.grid::<S>(&correlation);
    let tile_bytes = tiling.bytes::<S>(&correlation);
    let splitting = Splitting {
        splits,
        tiles: tiling.tiles::<S>(&correlation),
        tile_len: tile_bytes / size_of::<S::Elem>(),
        task_tiles: 1,
        compensated: true,
    };

    let terms = Terms::new(&correlation);
    let unfolding = Unfolding {
        correlation,
        terms,
        chunk,
        pitch: Unfolding::pitch::<S>(block_vectors),
        line: None,
    };
    let grads_bytes = block * tile_vectors::<S>() * size_of::<S::Vector>();
    let worker_bytes =
        unfolding.bytes::<S::Elem>() + grads_bytes + with_totals(tile_bytes, split_blocks)
            - tile_bytes;
    let split_sum = SplitSum::new::<S::Elem>(context, splitting, workers, worker_bytes);
    let grad_rows = (0..block).map(|cell| cell * tile_vectors::<S>() * S::LANES).collect();
    Plan {
        simd,
        context: *context,
        unfolding,
        grid,
        vectors,
        cells,
        block,
        split_blocks,
        grad_rows,
        split_sum,
    }
    .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    unfolding: Unfolding,
    /// Groups, chunks of source channels and parts of the result channels.
    grid: [usize; 3],
    /// Of result channels in a tile.
    vectors: usize,
    /// Of the whole batch.
    cells: usize,
    /// Cells in a block.
    block: usize,
    split_blocks: usize,
    /// Where each cell starts in a transposed gradient.
    grad_rows: Table,
    split_sum: SplitSum,
}

/// The kernels that join some source channels of a group to some of its result channels.
struct Tile {
    group: usize,
    sources: Range<usize>,
    results: Range<usize>,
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
        let correlation = &self.unfolding.correlation;
        let output = Output::new(&self.context, correlation.kernel_start(correlation.groups, 0, 0));
        self.split_sum.run(
            || Worker::new(self, inputs),
            Worker::accumulate,
            |tile, totals| {
                let Tile { group, sources, results } = self.tile(tile);
                let area = correlation.kernels_area(group, sources, results);
                // SAFETY: tiles do not overlap, and each comes here once.
                let mut region = unsafe { output.region(area) };
                for (vector, rows) in parts(0..area.rows, S::LANES).enumerate() {
                    let totals: &[S::Vector] = &cast_slice(totals)[vector..];
                    simd.vectorize(
                        #[inline(always)]
                        || {
                            region.write_squares(
                                simd,
                                rows,
                                0..area.len,
                                |tap| totals[tap * self.vectors],
                                |_, _, values| values,
                            )
                        },
                    );
                }
            },
        );
        // SAFETY: the tiles cover the weight, and each writes all its rows.
        Outputs { output: Stored::Full(unsafe { output.finish() }) }
    }
}

impl<S: Simd> Plan<S> {
    fn tile(&self, index: usize) -> Tile {
        let Unfolding { correlation, chunk, .. } = &self.unfolding;
        let [group, sources, results] = unravel(index, self.grid);
        Tile {
            group,
            sources: part(correlation.source_channels, *chunk, sources),
            results: part(correlation.result_channels, self.vectors * S::LANES, results),
        }
    }

    /// Some `cells` of some `channels` of the output's gradient: an area for each item.
    fn grad_areas(
        &self,
        cells: &Range<usize>,
        channels: Range<usize>,
    ) -> impl Iterator<Item = Area> + use<S> {
        let result = self.unfolding.correlation.result();
        let pitch = result.channel_pitch;
        let Range { start, end } = *cells;
        (start / pitch..end.div_ceil(pitch)).map(move |item| {
            let columns = start.saturating_sub(item * pitch)..(end - item * pitch).min(pitch);
            let area = Area::block(channels.clone(), columns, pitch);
            Area { start: item * result.pitches[0] + area.start, ..area }
        })
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: InputAndGrad<Values<'a, S::Elem>>,
    panel: Panel<'a, S>,
    /// A register tile's width of channels, for each cell of a block.
    grads: Scratch<S::Vector>,
    fetches: FetchQueue,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: InputAndGrad<Values<'a, S::Elem>>) -> Self {
        let panel = Panel::new(plan.simd, &plan.unfolding, inputs.input);
        Self {
            plan,
            inputs,
            panel,
            grads: Scratch::new(plan.block * tile_vectors::<S>()),
            fetches: FetchQueue::new(),
        }
    }

    fn accumulate(&mut self, task: Task, sums: &mut [S::Elem]) {
        let plan = self.plan;
        let correlation = &plan.unfolding.correlation;
        let Tile { group, sources, results } = plan.tile(task.tiles.start);
        let across_groups = |own: Range<usize>, channels: usize| {
            group * channels + own.start..group * channels + own.end
        };
        let sources = across_groups(sources, correlation.source_channels);
        let results = across_groups(results, correlation.result_channels);
        let mut long_sums = LongSums::<S::Elem>::new();
        let mut blocks =
            parts(part(plan.cells, plan.split_blocks * plan.block, task.split), plan.block)
                .peekable();
        while let Some(cells) = blocks.next() {
            let store = long_sums.next_run(sums);
            let sums = Sums { data: cast_slice_mut(sums), pitch: plan.vectors, store };
            self.add_block([&sources, &results], cells, blocks.peek(), sums);
        }
        long_sums.finish(sums);
    }

    /// Adds the products of some `cells`, and fetches the `next` ones.
    fn add_block(
        &mut self,
        [sources, results]: [&Range<usize>; 2],
        cells: Range<usize>,
        next: Option<&Range<usize>>,
        sums: Sums<S::Vector>,
    ) {
        let plan = self.plan;
        let Unfolding { correlation, pitch, .. } = &plan.unfolding;
        let rows = Strided { len: sources.len() * correlation.taps, step: *pitch };
        self.panel.load(&cells, false, sources.clone());
        let next_reads = next.map_or_else(Vec::new, |next| {
            correlation.footprint(correlation.cell_runs(next.clone()), sources.clone())
        });
        let vectors = results.len().div_ceil(S::LANES);
        let count = vectors.div_ceil(tile_vectors::<S>());
        let first_vector = |strip: usize| strip * vectors / count;
        let channels = |strip: usize| {
            let [start, end] =
                [strip, strip + 1].map(|strip| results.start + first_vector(strip) * S::LANES);
            start..end.min(results.end)
        };
        for strip in 0..count {
            self.transpose(&cells, channels(strip));
            self.fetches.clear();
            if let Some(ahead) = if strip + 1 < count { Some(&cells) } else { next } {
                let areas = plan.grad_areas(ahead, channels((strip + 1) % count));
                areas.for_each(|area| self.inputs.grad.queue(area, &mut self.fetches));
            }
            for area in &next_reads {
                self.inputs.input.queue(area.share(strip, count), &mut self.fetches);
            }
            self.fetches.spread_over(cells.len() * rows.len.div_ceil(tile_rows::<S>()));

            let outer = Strided { len: channels(strip).len().div_ceil(S::LANES), step: S::LANES };
            let grads = Matrix {
                data: cast_slice(&self.grads),
                outer,
                depth: plan.grad_rows.first(cells.len()),
            };
            let mut sums = Sums { data: &mut sums.data[first_vector(strip)..], ..sums };
            multiply(
                plan.simd,
                Weights { data: self.panel.entries(), rows },
                grads,
                &mut sums,
                &mut self.fetches,
            );
        }
    }

    fn transpose(&mut self, cells: &Range<usize>, channels: Range<usize>) {
        let simd = self.plan.simd;
        for (column, channels) in parts(channels, S::LANES).enumerate() {
            let mut first = column;
            for area in self.plan.grad_areas(cells, channels) {
                let values = self.inputs.grad.skip(area.start);
                let lanes = Lanes { count: area.rows, pitch: area.pitch };
                let grads = &mut self.grads[first..];
                simd.vectorize(
                    #[inline(always)]
                    move || {
                        values.load_transposed(simd, lanes, area.len, |cell, vector| {
                            grads[cell * tile_vectors::<S>()] = vector
                        })
                    },
                );
                first += area.len * tile_vectors::<S>();
            }
        }
    }
}
