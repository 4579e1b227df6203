//! Correlation with result channels across the lanes.
//!
//! A task owns a box of positions and some result channels. For each chunk of source channels it
//! loads a slab and multiplies it by one packed weight panel after another: the panel stays in L1
//! while all the box's windows pass. The sums are transposed into the result at the end.

use std::array::from_fn;
use std::ops::Range;

use super::blocking::{Block, Blocking, PerExtent, Run};
use super::correlation::{Correlation, Dims, dense_pitches, dot, points, unravel, volume};
use super::slab::{Phase, Slab, SlabLayout};
use crate::index::{Matrix, Table};
use crate::long_sums::{LongSums, runs};
use crate::microkernel::{PANEL_VECTORS, Panel, panel_product};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, partial_vector};

/// One weight panel's chunk: most of L1.
const PANEL_BYTES: usize = 24 << 10;
/// A task's sums and its slab: each a part of L2.
const SUMS_BYTES: usize = 192 << 10;
const SLAB_BYTES: usize = 128 << 10;
const MOST_CELLS: usize = 512;
/// Below this, too few windows share each weight that is fetched.
const FEWEST_CELLS: usize = 48;

struct Plan<'a> {
    correlation: &'a Correlation,
    blocking: Blocking,
    slab: SlabLayout,
    phases: Vec<Phase>,
    /// Source channels in a slab.
    chunk: usize,
    /// Vectors that hold a group's result channels, and those that one task takes.
    vectors: usize,
    task_vectors: usize,
}

/// A box's windows in each phase, the rows of the sums that they go to, and the way out.
struct BlockTables {
    phases: Vec<(Table, Table)>,
    runs: Vec<Run>,
}

impl<'a> Plan<'a> {
    fn new<S: Simd>(correlation: &'a Correlation, workers: Workers) -> Self {
        let vector_bytes = size_of::<S::Vector>();
        let phase_count = volume(correlation.phases());
        let vectors = correlation.result_channels.div_ceil(S::LANES);
        let panels = vectors.div_ceil(PANEL_VECTORS);
        let cell_bytes = phase_count * PANEL_VECTORS * vector_bytes;

        // Small results are shared out by channel as well, rather than in ever smaller boxes.
        let all_cells = volume(correlation.cells()) * correlation.groups;
        let cells =
            (SUMS_BYTES / (cell_bytes * panels.min(4))).min(all_cells / workers.balanced_tasks());
        let fewest = FEWEST_CELLS.min(8 * SUMS_BYTES / cell_bytes);
        let blocking = Blocking::new(correlation, cells.clamp(fewest, MOST_CELLS));
        let shares = workers.balanced_tasks().div_ceil(blocking.len() * correlation.groups);
        let task_panels =
            (SUMS_BYTES / (cell_bytes * volume(blocking.size))).min(panels.div_ceil(shares));

        // The chunk fixes the order of the sums, so it must not depend on the thread count.
        let phase_taps = correlation.taps.div_ceil(phase_count);
        let largest_slab =
            SlabLayout::new(correlation, Blocking::new(correlation, MOST_CELLS).size);
        let chunk = (PANEL_BYTES / (phase_taps * PANEL_VECTORS * vector_bytes))
            .min(SLAB_BYTES / (largest_slab.channel_pitch * size_of::<S::Elem>()));
        let chunk = even_part(correlation.source_channels, chunk);

        let slab = SlabLayout::new(correlation, blocking.size);
        let phases = slab.phases(correlation, chunk);
        let task_vectors = even_part(panels, task_panels) * PANEL_VECTORS;
        Self { correlation, blocking, slab, phases, chunk, vectors, task_vectors }
    }

    /// Vectors of one panel's sums.
    fn panel_sums(&self) -> usize {
        volume(self.blocking.size) * self.phases.len() * PANEL_VECTORS
    }

    /// Packed weights for each vector of result channels.
    fn vector_weights(&self) -> usize {
        self.correlation.source_channels * self.correlation.taps
    }

    fn tables(&self, extent: Dims) -> BlockTables {
        let steps = self.correlation.phases();
        let pitches = dense_pitches(extent);
        let phases = self.phases.iter().map(|phase| {
            let cells = self.blocking.cells_in_phase(extent, phase.place);
            let position =
                |cell: Dims| from_fn(|axis| cell[axis] * steps[axis] + phase.place[axis]);
            let rows = points(cells).map(|cell| dot(position(cell), pitches) * PANEL_VECTORS);
            (self.slab.cell_origins(cells), rows.collect())
        });
        BlockTables { phases: phases.collect(), runs: self.blocking.runs(extent) }
    }

    /// Reorders the weights as `[group][panel][phase][source channel][tap][vector]`.
    fn pack<S: Simd>(&self, simd: S, weight: &[S::Elem]) -> Scratch<S::Vector> {
        let &Correlation { groups, source_channels, result_channels, taps, .. } = self.correlation;
        let mut packed = Scratch::new(groups * self.vectors * self.vector_weights());
        let panels: Vec<_> = (packed.chunks_mut(self.vectors * self.vector_weights()).enumerate())
            .flat_map(|(group, panels)| {
                let panels = panels.chunks_mut(PANEL_VECTORS * self.vector_weights());
                panels.zip(parts(0..self.vectors, PANEL_VECTORS)).map(move |panel| (group, panel))
            })
            .collect();
        let workers = Workers::for_work(16.0 * weight.len() as f64);
        let kernel = || vec![simd.zero(); taps];
        workers.for_each_with(panels.into_iter(), kernel, |kernel, (group, (panel, vectors))| {
            for (source, vector) in
                (0..source_channels).flat_map(|s| vectors.clone().map(move |v| (s, v)))
            {
                let rows =
                    &weight[self.correlation.kernel_start(group, source, vector * S::LANES)..];
                let lanes = Lanes::of_vector::<S>(
                    vector,
                    result_channels,
                    self.correlation.result_weight_pitch,
                );
                simd.vectorize(
                    #[inline(always)]
                    || {
                        load_transposed(simd, rows, lanes, taps, |tap, column| {
                            kernel[tap] = column
                        });
                        for phase in &self.phases {
                            let first =
                                phase.taps_before * source_channels + source * phase.taps.len();
                            for (row, &tap) in (first..).zip(&phase.taps) {
                                panel[row * vectors.len() + vector - vectors.start] = kernel[tap];
                            }
                        }
                    },
                );
            }
        });
        packed
    }
}

struct Worker<'a, S: Simd> {
    simd: S,
    plan: &'a Plan<'a>,
    slab: Slab<'a, S::Elem>,
    sums: Scratch<S::Vector>,
    tables: PerExtent<BlockTables>,
}

impl<S: Simd> Worker<'_, S> {
    fn accumulate(
        &mut self,
        block: Block,
        group: usize,
        vectors: Range<usize>,
        packed: &[S::Vector],
    ) {
        let plan = self.plan;
        let channels = plan.correlation.source_channels;
        let tables = self.tables.get(block.extent, || plan.tables(block.extent));
        let mut long_sums = LongSums::<S::Elem>::new();
        for chunk in parts(0..channels, plan.chunk) {
            let data = self.slab.load(
                self.simd,
                block.first_cell,
                group * channels + chunk.start..group * channels + chunk.end,
            );
            for run in runs(chunk.len() * Phase::most_taps(&plan.phases)) {
                let store = long_sums.next_run(&mut self.sums);
                let panels = parts(vectors.clone(), PANEL_VECTORS);
                for (panel, sums) in panels.zip(self.sums.chunks_mut(plan.panel_sums())) {
                    let weights =
                        &packed[(group * plan.vectors + panel.start) * plan.vector_weights()..];
                    for (phase, (origins, rows)) in plan.phases.iter().zip(&tables.phases) {
                        let (first, depth) = phase.terms(channels, &chunk, &run);
                        let windows = Matrix { data, outer: origins.all(), depth };
                        let weights = Panel::dense(&weights[first * panel.len()..], panel.len());
                        panel_product(self.simd, windows, weights, sums, rows.all(), store);
                    }
                }
            }
        }
        long_sums.finish(&mut self.sums);
    }

    fn write(
        &mut self,
        block: Block,
        group: usize,
        vectors: Range<usize>,
        bias: Option<&[S::Elem]>,
        output: &Output<S::Elem>,
    ) {
        let simd = self.simd;
        let plan = self.plan;
        let channels = plan.correlation.result_channels;
        let pitch = plan.correlation.result().channel_pitch;
        let runs = &self.tables.get(block.extent, || plan.tables(block.extent)).runs;
        for (i, vector) in vectors.enumerate() {
            let channel = group * channels + vector * S::LANES;
            let lanes = Lanes::of_vector::<S>(vector, channels, pitch);
            let bias = bias
                .map_or(simd.zero(), |bias| partial_vector(simd, &bias[channel..][..lanes.count]));
            let sums = &self.sums[i / PANEL_VECTORS * plan.panel_sums() + i % PANEL_VECTORS..];
            simd.vectorize(
                #[inline(always)]
                move || {
                    for run in runs {
                        output.write_transposed(
                            simd,
                            block.start + channel * pitch + run.tensor,
                            lanes,
                            run.len,
                            #[inline(always)]
                            |position| {
                                simd.add(sums[(run.buffer + position) * PANEL_VECTORS], bias)
                            },
                        );
                    }
                },
            );
        }
    }
}

pub(super) fn run<S: Simd>(
    simd: S,
    correlation: &Correlation,
    [source, weight]: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let workers = Workers::for_work(correlation.multiply_adds);
    let plan = &Plan::new::<S>(correlation, workers);
    let packed = plan.pack(simd, weight);

    let sums = plan.panel_sums() * plan.task_vectors / PANEL_VECTORS;
    let slab_bytes = plan.chunk * plan.slab.channel_pitch * size_of::<S::Elem>();
    let workers = workers.with_scratch(sums * size_of::<S::Vector>() + slab_bytes);
    let worker = || Worker {
        simd,
        plan,
        slab: Slab::new(&plan.slab, source, plan.chunk),
        sums: Scratch::new(sums),
        tables: PerExtent::new(),
    };
    let tasks = [plan.blocking.len(), correlation.groups, plan.vectors.div_ceil(plan.task_vectors)];
    let kernel = |output: &Output<S::Elem>| {
        output.fault_in::<S>();
        workers.for_each_with(0..tasks.iter().product(), worker, |worker, task| {
            let [block, group, share] = unravel(task, tasks);
            let block = plan.blocking.block(block);
            let vectors = part(plan.vectors, plan.task_vectors, share);
            worker.accumulate(block, group, vectors.clone(), &packed);
            worker.write(block, group, vectors, bias, output);
        });
    };
    #[allow(unsafe_code)]
    // SAFETY: the tasks partition the result by box and channel, and each writes all of its part.
    unsafe {
        Output::fill(correlation.result().len(), kernel)
    }
}
