//! Correlation with neighbouring positions across the lanes.
//!
//! Vectors come straight from the slab at any alignment and each weight is broadcast, so sums are
//! already in the result's order and one result channel is enough to fill the registers.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::method::{Method, Schedule, Task, Terms};
use crate::conv::blocking::{Blocking, Span};
use crate::conv::correlation::{Correlation, Dims, dense_pitches, dot, rows, volume};
use crate::conv::epilogue::Target;
use crate::conv::slab::SlabLayout;
use crate::copy::interleave;
use crate::float::Float;
use crate::index::{Index, Matrix, Table};
use crate::microkernel::{Store, WINDOW_ROWS, window_product};
use crate::parallel::Workers;
use crate::parts::{even_part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::tuning::Tuning;

/// Sums are `[phase][result channel][vector of cells]`. Room for one row of the result follows.
pub(in crate::conv) struct PositionLanes;

impl PositionLanes {
    pub(in crate::conv) const NAME: &str = "PositionLanes";
}

pub(in crate::conv) struct BlockTables {
    /// Windows of every vector of cells. A phase may have fewer; it computes the rest in vain.
    origins: Table,
    row_vectors: usize,
    rows: Vec<Row>,
}

/// One row of a block.
struct Row {
    /// The span that it lies in.
    span: usize,
    /// Where it starts in that span.
    column: usize,
    /// The first of the phases that interleave along the row.
    phase: usize,
    /// Which row of cells it belongs to.
    cell_row: usize,
}

impl<S: Simd> Method<S> for PositionLanes {
    const NAME: &str = Self::NAME;
    type Tables = BlockTables;

    fn schedule(correlation: Correlation, workers: Workers, tuning: &Tuning) -> Schedule {
        let tuning = tuning.position_lanes;
        let Correlation { groups, source_channels, result_channels, taps, .. } = correlation;
        let cell_bytes = volume(correlation.phases()) * size_of::<S::Elem>();
        let cells = if taps == 1 && result_channels > WINDOW_ROWS {
            tuning.pointwise_cells.max(tuning.slab_bytes / (source_channels * size_of::<S::Elem>()))
        } else {
            // Few enough that a slab holds several channels, or each product would be too short.
            let most_cells = tuning.most_cells / source_channels.min(8);
            most_cells.min(tuning.sums_bytes / (cell_bytes * result_channels))
        };
        let blocking = Blocking::new(&correlation, cells.min(tuning.most_cells));
        let slab = SlabLayout::new(&correlation, blocking.size);
        let chunk = even_part(source_channels, tuning.slab_bytes / slab.bytes::<S::Elem>(1));
        let phases = slab.phases(&correlation, chunk);

        let block_tasks = workers.balanced_tasks().div_ceil(blocking.len());
        let tiles = result_channels.div_ceil(WINDOW_ROWS);
        let fitting_tiles = tuning.sums_bytes / (cell_bytes * volume(blocking.size) * WINDOW_ROWS);
        let balanced_tiles = tiles.div_ceil(block_tasks.div_ceil(groups)).max(8);
        let task_tiles = even_part(tiles, fitting_tiles.min(balanced_tiles));
        let task_channels = (task_tiles * WINDOW_ROWS).min(result_channels);
        let task_groups = groups.div_ceil(block_tasks);
        Schedule { correlation, blocking, slab, phases, chunk, task_groups, task_channels }
    }

    fn buffer_len(schedule: &Schedule) -> usize {
        let sums =
            schedule.phases.len() * schedule.task_channels * schedule.blocking.row_vectors::<S>();
        let row = schedule.blocking.size[3].div_ceil(S::LANES) * schedule.correlation.phases()[3];
        sums + row
    }

    fn tables(schedule: &Schedule, extent: Dims, spans: &[Span]) -> BlockTables {
        let steps = schedule.correlation.phases();
        let cells = schedule.blocking.cells_in_phase(extent, [0; 4]);
        let places = spans.iter().enumerate().flat_map(|(index, span)| {
            (0..span.len).step_by(extent[3]).map(move |column| (index, column))
        });
        let rows = rows(extent).zip(places).map(|(point, (span, column))| Row {
            span,
            column,
            phase: dot(from_fn(|axis| point[axis] % steps[axis]), dense_pitches(steps)),
            cell_row: dot(from_fn(|axis| point[axis] / steps[axis]), dense_pitches(cells))
                / cells[3],
        });
        let origins = schedule.slab.vector_origins(cells, S::LANES);
        BlockTables { origins, row_vectors: cells[3].div_ceil(S::LANES), rows: rows.collect() }
    }

    /// As `[group][tile][phase][source channel][tap][result channel]`.
    fn pack(_: S, schedule: &Schedule, workers: Workers, weight: &[S::Elem]) -> Scratch<S::Elem> {
        let channels = schedule.correlation.result_channels;
        let mut packed = Scratch::new(weight.len());
        let mut tiles = Vec::new();
        for (group, rows) in packed.chunks_mut(channels * schedule.channel_weights()).enumerate() {
            let rows = rows.chunks_mut(WINDOW_ROWS * schedule.channel_weights());
            let own = rows.zip(parts(0..channels, WINDOW_ROWS));
            tiles.extend(own.map(|(rows, channels)| PackedTile { group, channels, rows }));
        }
        workers.for_each(tiles.into_iter(), |tile| tile.fill(schedule, weight));
        packed
    }

    fn start<'a>(
        task: &Task<S, BlockTables>,
        buffer: &'a mut [S::Vector],
    ) -> (&'a mut [S::Vector], Store) {
        let channel_sums = task.tables.origins.all().len();
        let sums = &mut buffer[..task.schedule.phases.len() * task.channels.len() * channel_sums];
        (sums, Store::Overwrite)
    }

    fn multiply(
        task: &Task<S, BlockTables>,
        terms: Terms<S::Elem>,
        sums: &mut [S::Vector],
        store: Store,
    ) {
        let schedule = task.schedule;
        let Correlation { source_channels, result_channels, .. } = schedule.correlation;
        let origins = task.tables.origins.all();
        let weights = &task.packed[task.group * result_channels * schedule.channel_weights()..];
        for (phase, sums) in
            schedule.phases.iter().zip(sums.chunks_mut(task.channels.len() * origins.len()))
        {
            let (first, depth) = phase.terms(source_channels, &terms.chunk, &terms.run);
            let windows = Matrix { data: terms.slab, outer: origins, depth };
            let tiles = parts(task.channels.clone(), WINDOW_ROWS);
            for (tile, sums) in tiles.zip(sums.chunks_mut(WINDOW_ROWS * origins.len())) {
                let weights =
                    &weights[tile.start * schedule.channel_weights() + first * tile.len()..];
                window_product(task.simd, weights, tile.len(), windows, sums, store);
            }
        }
    }

    fn store(
        task: &Task<S, BlockTables>,
        buffer: &mut [S::Vector],
        targets: &mut [Target<S::Elem>],
    ) {
        let &Task { simd, schedule, tables, .. } = task;
        let channels = task.channels.len();
        let step = schedule.correlation.phases()[3];
        let width = task.block.extent[3];
        let row_sums = tables.row_vectors * S::LANES;
        let channel_sums = tables.origins.all().len() * S::LANES;
        let phase_sums = channels * channel_sums;
        let (sums, spare) = cast_slice_mut(buffer).split_at_mut(schedule.phases.len() * phase_sums);
        let sums: &[S::Elem] = sums;
        let interleaved = &mut spare[..row_sums * step];
        simd.vectorize(
            #[inline(always)]
            move || {
                for channel in 0..channels {
                    for row in &tables.rows {
                        let first = row.phase * phase_sums
                            + channel * channel_sums
                            + row.cell_row * row_sums;
                        let of_phase = |phase: usize| &sums[first + phase * phase_sums..];
                        let values = match step {
                            1 => of_phase(0),
                            _ => {
                                interleave(interleaved, step, of_phase);
                                &interleaved[..]
                            }
                        };
                        let bias = task.bias.map_or(S::Elem::ZERO, |bias| bias[channel]);
                        targets[row.span].store_row(
                            simd,
                            [channel, row.column],
                            &values[..width],
                            bias,
                        );
                    }
                }
            },
        );
    }
}

/// The place of one tile of result channels among the packed weights.
struct PackedTile<'a, T> {
    group: usize,
    channels: Range<usize>,
    rows: &'a mut [T],
}

impl<T: Float> PackedTile<'_, T> {
    fn fill(self, schedule: &Schedule, weight: &[T]) {
        let correlation = &schedule.correlation;
        let mut rows = self.rows.chunks_exact_mut(self.channels.len());
        for phase in &schedule.phases {
            for source in 0..correlation.source_channels {
                let kernels =
                    &weight[correlation.kernel_start(self.group, source, self.channels.start)..];
                for (&tap, row) in phase.taps.iter().zip(&mut rows) {
                    for (channel, value) in row.iter_mut().enumerate() {
                        *value = kernels[channel * correlation.result_weight_pitch + tap];
                    }
                }
            }
        }
    }
}
