//! Correlation with neighbouring positions across the lanes.
//!
//! Vectors come straight from the slab at any alignment and each weight is broadcast, so sums are
//! already in the result's order and one result channel is enough to fill the registers.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice;

use super::blocking::{Block, Blocking, PerExtent};
use super::correlation::{Correlation, Dims, dense_pitches, dot, rows, unravel, volume};
use super::slab::{Phase, Slab, SlabLayout};
use crate::Element;
use crate::index::{Index, Matrix, Table};
use crate::long_sums::{LongSums, runs};
use crate::microkernel::{Store, WINDOW_ROWS, window_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// A task's sums, in L2.
const SUMS_BYTES: usize = 128 << 10;
/// A slab that stays in L1 while each tile of result channels reads it.
const SLAB_BYTES: usize = 24 << 10;
/// A pointwise slab is read once for each tile of channels, not once for each tap, so a deep and
/// narrow one is better.
const POINTWISE_CELLS: usize = 96;
const MOST_CELLS: usize = 3072;

struct Plan<'a> {
    correlation: &'a Correlation,
    blocking: Blocking,
    slab: SlabLayout,
    phases: Vec<Phase>,
    /// Source channels in a slab.
    chunk: usize,
    task_channels: usize,
    task_groups: usize,
}

/// One row of a box.
struct Row {
    /// Offset from the box's start in the result.
    tensor: usize,
    /// The first of the phases that interleave along the row.
    phase: usize,
    /// Which row of cells it belongs to.
    cell_row: usize,
}

struct BlockTables {
    /// Windows of every vector of cells. A phase may have fewer; it computes the rest in vain.
    origins: Table,
    row_vectors: usize,
    rows: Vec<Row>,
}

impl<'a> Plan<'a> {
    fn new<S: Simd>(correlation: &'a Correlation, workers: Workers) -> Self {
        let &Correlation { groups, source_channels, result_channels, .. } = correlation;
        let cell_bytes = volume(correlation.phases()) * size_of::<S::Elem>();
        let cells = match correlation.taps {
            1 if result_channels > WINDOW_ROWS => {
                POINTWISE_CELLS.max(SLAB_BYTES / (source_channels * size_of::<S::Elem>()))
            }
            // Small enough that a slab holds several channels, or each product would be too short.
            _ => (SUMS_BYTES / (cell_bytes * result_channels))
                .min(MOST_CELLS / source_channels.min(8)),
        };
        let blocking = Blocking::new(correlation, cells.min(MOST_CELLS));
        let slab = SlabLayout::new(correlation, blocking.size);
        let chunk =
            even_part(source_channels, SLAB_BYTES / (slab.channel_pitch * size_of::<S::Elem>()));
        let phases = slab.phases(correlation, chunk);

        let shares = workers.balanced_tasks().div_ceil(blocking.len());
        let tiles = result_channels.div_ceil(WINDOW_ROWS);
        let task_tiles = (SUMS_BYTES / (cell_bytes * volume(blocking.size) * WINDOW_ROWS))
            .min(tiles.div_ceil(shares.div_ceil(groups)).max(8));
        let task_channels = (even_part(tiles, task_tiles) * WINDOW_ROWS).min(result_channels);
        Self {
            correlation,
            blocking,
            slab,
            phases,
            chunk,
            task_channels,
            task_groups: groups.div_ceil(shares),
        }
    }

    fn tables(&self, extent: Dims, lanes: usize) -> BlockTables {
        let steps = self.correlation.phases();
        let cells = self.blocking.cells_in_phase(extent, [0; 4]);
        let result = self.correlation.result();
        let phase_pitches = dense_pitches(steps);
        let cell_pitches = dense_pitches(cells);
        let rows = rows(extent).map(|point| Row {
            tensor: dot(point, result.pitches),
            phase: dot(from_fn(|axis| point[axis] % steps[axis]), phase_pitches),
            cell_row: dot(from_fn(|axis| point[axis] / steps[axis]), cell_pitches) / cells[3],
        });
        let origins = self.slab.vector_origins(cells, lanes);
        BlockTables { origins, row_vectors: cells[3].div_ceil(lanes), rows: rows.collect() }
    }

    /// Packed weights for each result channel.
    fn channel_weights(&self) -> usize {
        self.correlation.source_channels * self.correlation.taps
    }

    /// Reorders the weights as `[group][tile][phase][source channel][tap][result channel]`.
    fn pack<T: Element>(&self, weight: &[T]) -> Scratch<T> {
        let &Correlation { source_channels, result_channels, result_weight_pitch, .. } =
            self.correlation;
        let mut packed = Scratch::new(weight.len());
        let tiles: Vec<_> =
            (packed.chunks_mut(result_channels * self.channel_weights()).enumerate())
                .flat_map(|(group, tiles)| {
                    let tiles = tiles.chunks_mut(WINDOW_ROWS * self.channel_weights());
                    tiles.zip(parts(0..result_channels, WINDOW_ROWS)).map(move |tile| (group, tile))
                })
                .collect();
        Workers::for_work(16.0 * weight.len() as f64).for_each(
            tiles.into_iter(),
            |(group, (tile, channels))| {
                let mut rows = tile.chunks_exact_mut(channels.len());
                for phase in &self.phases {
                    for source in 0..source_channels {
                        let kernels =
                            &weight[self.correlation.kernel_start(group, source, channels.start)..];
                        for (&tap, row) in phase.taps.iter().zip(&mut rows) {
                            for (channel, value) in row.iter_mut().enumerate() {
                                *value = kernels[channel * result_weight_pitch + tap];
                            }
                        }
                    }
                }
            },
        );
        packed
    }
}

struct Worker<'a, S: Simd> {
    simd: S,
    plan: &'a Plan<'a>,
    slab: Slab<'a, S::Elem>,
    /// `[phase][result channel][vector of cells]`.
    sums: Scratch<S::Vector>,
    tables: PerExtent<BlockTables>,
    interleaved: Vec<S::Elem>,
}

impl<S: Simd> Worker<'_, S> {
    fn accumulate(
        &mut self,
        block: Block,
        group: usize,
        channels: Range<usize>,
        packed: &[S::Elem],
        bias: Option<&[S::Elem]>,
    ) {
        let plan = self.plan;
        let &Correlation { source_channels: sources, result_channels: results, .. } =
            plan.correlation;
        let origins =
            self.tables.get(block.extent, || plan.tables(block.extent, S::LANES)).origins.all();
        let sums = &mut self.sums[..plan.phases.len() * channels.len() * origins.len()];
        if let Some(bias) = bias {
            for (sums, channel) in sums.chunks_mut(origins.len()).zip(channels.clone().cycle()) {
                bytemuck::cast_slice_mut(sums).fill(bias[group * results + channel]);
            }
        }
        let mut long_sums = LongSums::<S::Elem>::new();
        for chunk in parts(0..sources, plan.chunk) {
            let data = self.slab.load(
                self.simd,
                block.first_cell,
                group * sources + chunk.start..group * sources + chunk.end,
            );
            for run in runs(chunk.len() * Phase::most_taps(&plan.phases)) {
                let store = long_sums.next_run(sums);
                let store = if bias.is_some() { Store::Add } else { store };
                for (phase, sums) in
                    plan.phases.iter().zip(sums.chunks_mut(channels.len() * origins.len()))
                {
                    let (first, depth) = phase.terms(sources, &chunk, &run);
                    let windows = Matrix { data, outer: origins, depth };
                    let tiles = parts(channels.clone(), WINDOW_ROWS);
                    for (tile, sums) in tiles.zip(sums.chunks_mut(WINDOW_ROWS * origins.len())) {
                        let tile_weights = (group * results + tile.start) * plan.channel_weights();
                        let weights = &packed[tile_weights + first * tile.len()..];
                        window_product(self.simd, weights, tile.len(), windows, sums, store);
                    }
                }
            }
        }
        long_sums.finish(sums);
    }

    fn write(
        &mut self,
        block: Block,
        group: usize,
        channels: Range<usize>,
        output: &Output<S::Elem>,
    ) {
        let plan = self.plan;
        let tables = self.tables.get(block.extent, || plan.tables(block.extent, S::LANES));
        let pitch = plan.correlation.result().channel_pitch;
        let step = plan.correlation.phases()[3];
        let width = block.extent[3];
        let channel_sums = tables.origins.all().len() * S::LANES;
        let phase_sums = channels.len() * channel_sums;
        let sums: &[S::Elem] = cast_slice(&self.sums);
        self.interleaved.resize(tables.row_vectors * S::LANES * step, S::Elem::ZERO);
        let row_sums = tables.row_vectors * S::LANES;
        let interleaved = &mut self.interleaved[..];
        self.simd.vectorize(
            #[inline(always)]
            move || {
                for (i, channel) in channels.enumerate() {
                    let start =
                        block.start + (group * plan.correlation.result_channels + channel) * pitch;
                    for row in &tables.rows {
                        let sums = &sums
                            [row.phase * phase_sums + i * channel_sums + row.cell_row * row_sums..];
                        let values = if step == 1 {
                            &sums[..width]
                        } else {
                            interleave(interleaved, sums, phase_sums, step)
                        };
                        output.write::<S>(start + row.tensor, &values[..width]);
                    }
                }
            },
        );
    }
}

/// Fills `row` by taking one value in turn from each of `phases` rows of `sums`, `pitch` apart.
#[inline(always)]
fn interleave<'a, T: Copy>(row: &'a mut [T], sums: &[T], pitch: usize, phases: usize) -> &'a [T] {
    if phases == 2 {
        // Apart, so that the compiler turns it into shuffles.
        for ((pair, even), odd) in row.as_chunks_mut().0.iter_mut().zip(sums).zip(&sums[pitch..]) {
            *pair = [*even, *odd];
        }
    } else {
        for (cell, slots) in row.chunks_mut(phases).enumerate() {
            slots
                .iter_mut()
                .enumerate()
                .for_each(|(phase, slot)| *slot = sums[phase * pitch + cell]);
        }
    }
    row
}

pub(super) fn run<S: Simd>(
    simd: S,
    correlation: &Correlation,
    [source, weight]: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let &Correlation { groups, result_channels, .. } = correlation;
    let workers = Workers::for_work(correlation.multiply_adds);
    let plan = &Plan::new::<S>(correlation, workers);
    let packed = plan.pack(weight);

    let sums = plan.phases.len() * plan.task_channels * plan.blocking.row_vectors::<S>();
    let slab_bytes = plan.chunk * plan.slab.channel_pitch * size_of::<S::Elem>();
    let workers = workers.with_scratch(sums * size_of::<S::Vector>() + slab_bytes);
    let worker = || Worker {
        simd,
        plan,
        slab: Slab::new(&plan.slab, source, plan.chunk),
        sums: Scratch::new(sums),
        tables: PerExtent::new(),
        interleaved: Vec::new(),
    };
    let tasks = [
        plan.blocking.len(),
        groups.div_ceil(plan.task_groups),
        result_channels.div_ceil(plan.task_channels),
    ];
    let kernel = |output: &Output<S::Elem>| {
        output.fault_in::<S>();
        workers.for_each_with(0..tasks.iter().product(), worker, |worker, task| {
            let [block, group_share, share] = unravel(task, tasks);
            let block = plan.blocking.block(block);
            let channels = part(result_channels, plan.task_channels, share);
            for group in part(groups, plan.task_groups, group_share) {
                worker.accumulate(block, group, channels.clone(), &packed, bias);
                worker.write(block, group, channels.clone(), output);
            }
        });
    };
    #[allow(unsafe_code)]
    // SAFETY: the tasks partition the result by box and channel, and each writes all of its part.
    unsafe {
        Output::fill(correlation.result().len(), kernel)
    }
}
