//! Correlation with result channels across the lanes.
//!
//! This is the general kernel: no lane is wasted, whatever the image size, the stride or the number
//! of source channels. A slab is multiplied by one packed weight panel after another, and the panel
//! stays in L1 while all the block's windows pass. The sums are transposed as they are stored.

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};

use super::method::{Method, Schedule, Task, Terms};
use crate::conv::blocking::{Blocking, Span};
use crate::conv::correlation::{Correlation, Dims, dense_pitches, dot, points, volume};
use crate::conv::epilogue::{ChannelSums, Target};
use crate::conv::slab::{Phase, SlabLayout};
use crate::index::{Matrix, Table};
use crate::microkernel::{PANEL_VECTORS, Panel, Store, panel_product};
use crate::parallel::Workers;
use crate::parts::{even_part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, partial_vector};
use crate::tuning::Tuning;

/// Sums are `[panel][position][vector]`.
pub(in crate::conv) struct ChannelLanes;

impl ChannelLanes {
    pub(in crate::conv) const NAME: &str = "ChannelLanes";
}

/// The cells of a block in one phase.
pub(in crate::conv) struct PhaseTables {
    /// Their windows in the slab.
    origins: Table,
    /// Their places in a panel's sums.
    sums: Table,
}

impl<S: Simd> Method<S> for ChannelLanes {
    const NAME: &str = Self::NAME;
    type Tables = Vec<PhaseTables>;

    fn schedule(correlation: Correlation, workers: Workers, tuning: &Tuning) -> Schedule {
        let tuning = tuning.channel_lanes;
        let panel_row_bytes = PANEL_VECTORS * size_of::<S::Vector>();
        let phase_count = volume(correlation.phases());
        let panels = group_vectors::<S>(&correlation).div_ceil(PANEL_VECTORS);
        let cell_bytes = phase_count * panel_row_bytes;

        // Small results are shared out by channel as well, rather than in ever smaller blocks.
        let all_cells = volume(correlation.cells()) * correlation.groups;
        let fitting_cells = tuning.sums_bytes / (cell_bytes * panels.min(4));
        let cells = fitting_cells.min(all_cells / workers.balanced_tasks());
        let fewest = tuning.fewest_cells.min(8 * tuning.sums_bytes / cell_bytes);
        let blocking = Blocking::new(&correlation, cells.max(fewest).min(tuning.most_cells));
        let channel_parts = workers.balanced_tasks().div_ceil(blocking.len() * correlation.groups);
        let fitting_panels = tuning.sums_bytes / (cell_bytes * volume(blocking.size));
        let task_panels = even_part(panels, fitting_panels.min(panels.div_ceil(channel_parts)));

        // The chunk fixes the order of the sums, so it must not depend on the thread count.
        let phase_taps = correlation.taps.div_ceil(phase_count);
        let largest_block = Blocking::new(&correlation, tuning.most_cells).size;
        let channel_bytes = SlabLayout::new(&correlation, largest_block).bytes::<S::Elem>(1);
        let panel_channels = tuning.panel_bytes / (phase_taps * panel_row_bytes);
        let chunk = even_part(
            correlation.source_channels,
            panel_channels.min(tuning.slab_bytes / channel_bytes),
        );

        let slab = SlabLayout::new(&correlation, blocking.size);
        let phases = slab.phases(&correlation, chunk);
        let task_channels = task_panels * PANEL_VECTORS * S::LANES;
        Schedule { correlation, blocking, slab, phases, chunk, task_groups: 1, task_channels }
    }

    fn buffer_len(schedule: &Schedule) -> usize {
        panel_sums(schedule) * schedule.task_channels / (PANEL_VECTORS * S::LANES)
    }

    fn tables(schedule: &Schedule, extent: Dims, _: &[Span]) -> Vec<PhaseTables> {
        let steps = schedule.correlation.phases();
        let pitches = dense_pitches(extent);
        let of_phase = |phase: &Phase| {
            let cells = schedule.blocking.cells_in_phase(extent, phase.place);
            let position =
                |cell: Dims| from_fn(|axis| cell[axis] * steps[axis] + phase.place[axis]);
            let sums = points(cells).map(|cell| dot(position(cell), pitches) * PANEL_VECTORS);
            PhaseTables { origins: schedule.slab.cell_origins(cells), sums: sums.collect() }
        };
        schedule.phases.iter().map(of_phase).collect()
    }

    /// As `[group][panel][phase][source channel][tap][vector]`.
    fn pack(
        simd: S,
        schedule: &Schedule,
        workers: Workers,
        weight: &[S::Elem],
    ) -> Scratch<S::Elem> {
        let vectors = group_vectors::<S>(&schedule.correlation);
        let group_len = vectors * schedule.channel_weights();
        let mut packed = Scratch::new(schedule.correlation.groups * group_len * S::LANES);
        let mut panels = Vec::new();
        for (group, rows) in cast_slice_mut(&mut packed).chunks_mut(group_len).enumerate() {
            let rows = rows.chunks_mut(PANEL_VECTORS * schedule.channel_weights());
            let own = rows.zip(parts(0..vectors, PANEL_VECTORS));
            panels.extend(own.map(|(rows, vectors)| PackedPanel { group, vectors, rows }));
        }
        let kernel = || vec![simd.zero(); schedule.correlation.taps];
        workers.for_each_with(panels.into_iter(), kernel, |kernel, panel| {
            panel.fill(simd, schedule, weight, kernel)
        });
        packed
    }

    fn start<'a>(
        _: &Task<S, Self::Tables>,
        buffer: &'a mut [S::Vector],
    ) -> (&'a mut [S::Vector], Store) {
        (buffer, Store::Overwrite)
    }

    fn multiply(
        task: &Task<S, Self::Tables>,
        terms: Terms<S::Elem>,
        sums: &mut [S::Vector],
        store: Store,
    ) {
        let schedule = task.schedule;
        let sources = schedule.correlation.source_channels;
        let packed: &[S::Vector] = cast_slice(task.packed);
        let first_vector = task.group * group_vectors::<S>(&schedule.correlation);
        let vectors = task.channels.start / S::LANES..task.channels.end.div_ceil(S::LANES);
        for (panel, sums) in
            parts(vectors, PANEL_VECTORS).zip(sums.chunks_mut(panel_sums(schedule)))
        {
            let weights = &packed[(first_vector + panel.start) * schedule.channel_weights()..];
            for (phase, tables) in schedule.phases.iter().zip(task.tables) {
                let (first, depth) = phase.terms(sources, &terms.chunk, &terms.run);
                let windows = Matrix { data: terms.slab, outer: tables.origins.all(), depth };
                let weights = Panel::dense(&weights[first * panel.len()..], panel.len());
                panel_product(task.simd, windows, weights, sums, tables.sums.all(), store);
            }
        }
    }

    fn store(
        task: &Task<S, Self::Tables>,
        buffer: &mut [S::Vector],
        targets: &mut [Target<S::Elem>],
    ) {
        let simd = task.simd;
        for (vector, rows) in parts(0..task.channels.len(), S::LANES).enumerate() {
            let bias =
                task.bias.map_or(simd.zero(), |bias| partial_vector(simd, &bias[rows.clone()]));
            let sums = &buffer
                [vector / PANEL_VECTORS * panel_sums(task.schedule) + vector % PANEL_VECTORS..];
            let spans = task.spans.iter().zip(&mut *targets);
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (span, target) in spans {
                        let vectors = &sums[span.buffer * PANEL_VECTORS..];
                        let sums = ChannelSums { vectors, pitch: PANEL_VECTORS, bias };
                        target.store_channels(simd, rows.clone(), sums);
                    }
                },
            );
        }
    }
}

/// Vectors that hold a group's result channels.
fn group_vectors<S: Simd>(correlation: &Correlation) -> usize {
    correlation.result_channels.div_ceil(S::LANES)
}

/// Vectors of one panel's sums.
fn panel_sums(schedule: &Schedule) -> usize {
    volume(schedule.blocking.size) * schedule.phases.len() * PANEL_VECTORS
}

/// The place of one panel among the packed weights.
struct PackedPanel<'a, S: Simd> {
    group: usize,
    /// Of the group's result channels.
    vectors: Range<usize>,
    rows: &'a mut [S::Vector],
}

impl<S: Simd> PackedPanel<'_, S> {
    /// `kernel` is room for one vector of each tap.
    fn fill(self, simd: S, schedule: &Schedule, weight: &[S::Elem], kernel: &mut [S::Vector]) {
        let correlation = &schedule.correlation;
        let &Correlation { source_channels, result_channels, result_weight_pitch, taps, .. } =
            correlation;
        let width = self.vectors.len();
        for source in 0..source_channels {
            for (column, vector) in self.vectors.clone().enumerate() {
                let kernels =
                    &weight[correlation.kernel_start(self.group, source, vector * S::LANES)..];
                let lanes = Lanes::of_vector::<S>(vector, result_channels, result_weight_pitch);
                simd.vectorize(
                    #[inline(always)]
                    || {
                        load_transposed(simd, kernels, lanes, taps, |tap, weights| {
                            kernel[tap] = weights
                        });
                        for phase in &schedule.phases {
                            let first =
                                phase.taps_before * source_channels + source * phase.taps.len();
                            for (row, &tap) in (first..).zip(&phase.taps) {
                                self.rows[row * width + column] = kernel[tap];
                            }
                        }
                    },
                );
            }
        }
    }
}
