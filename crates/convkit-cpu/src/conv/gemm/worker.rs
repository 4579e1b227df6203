//! One thread's buffers, and the loops of a task.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;

use super::panel::Panel;
use super::schedule::{Schedule, Task};
use super::store::{Stretch, TileSums, list_stretches};
use super::tile::{Sums, Weights, multiply, multiply_column, tile_rows, tile_vectors};
use crate::conv::epilogue::{Destination, Target};
use crate::conv::footprint::MOST_AREAS;
use crate::conv::sources::Sources;
use crate::fetch_queue::FetchQueue;
use crate::index::{Index, Matrix, Strided};
use crate::long_sums::runs;
use crate::microkernel::Store;
use crate::parts::{Area, part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(super) struct Worker<'a, S: Simd> {
    simd: S,
    schedule: &'a Schedule,
    /// With the weights as `weights` lays them out.
    inputs: Sources<'a, S::Elem>,
    panel: Panel<'a, S>,
    /// The panel's leftover columns, as `[class][cell][term]`.
    columns: Vec<S::Elem>,
    sums: Scratch<S::Vector>,
    /// Room for one stretch of some channels, where phases interleave.
    spare: Vec<S::Elem>,
    stretches: Vec<Stretch>,
    /// One for each stretch.
    targets: Vec<Target<'a, S::Elem>>,
    fetches: FetchQueue,
}

/// The product of one panel with the weights of a task's channels.
#[derive(Clone)]
struct Step<'a> {
    task: &'a Task,
    /// Of the group's source channels.
    chunk: Range<usize>,
}

impl<'a, S: Simd> Worker<'a, S> {
    pub(super) fn bytes(schedule: &Schedule) -> usize {
        let elements = schedule.columns_len() + schedule.sums_len() + spare_len(schedule);
        let stretches =
            schedule.block_rows() * schedule.terms.phases.len() / schedule.correlation.phases()[3];
        // The lists grow by doubling.
        let lists = 2 * stretches * (size_of::<Stretch>() + size_of::<Target<S::Elem>>());
        elements * size_of::<S::Elem>() + lists + schedule.bytes::<S::Elem>()
    }

    pub(super) fn new(simd: S, schedule: &'a Schedule, inputs: Sources<'a, S::Elem>) -> Self {
        Self {
            simd,
            schedule,
            inputs,
            panel: Panel::new(simd, schedule, inputs.input),
            columns: Vec::with_capacity(schedule.columns_len()),
            sums: Scratch::new(schedule.sums_len() / S::LANES),
            spare: bytemuck::zeroed_vec(spare_len(schedule)),
            stretches: Vec::new(),
            targets: Vec::new(),
            fetches: FetchQueue::new(),
        }
    }

    /// Takes the targets of `task`.
    ///
    /// # Safety
    ///
    /// No other task may hold any of its channels of its cells.
    pub(super) unsafe fn claim(&mut self, destination: &'a Destination<S::Elem>, task: &Task) {
        list_stretches(self.schedule, task, &mut self.stretches);
        self.targets.clear();
        for stretch in &self.stretches {
            // SAFETY: the caller's contract, and a task's stretches do not overlap.
            self.targets.push(unsafe { destination.target(stretch.area) });
        }
    }

    /// `next_task` is the one that this thread is likely to get next.
    pub(super) fn compute(&mut self, task: &Task, next_task: Option<Task>) {
        let chunks = || parts(0..self.schedule.correlation.source_channels, self.schedule.chunk);
        let first_of_next =
            next_task.as_ref().zip(chunks().next()).map(|(task, chunk)| Step { task, chunk });
        let mut steps = chunks().map(|chunk| Step { task, chunk }).peekable();
        while let Some(step) = steps.next() {
            self.take_step(&step, steps.peek().or(first_of_next.as_ref()));
        }
    }

    fn take_step(&mut self, step: &Step, next: Option<&Step>) {
        let schedule = self.schedule;
        let task = step.task;
        let overread = !(task.cells.len() - task.leftover).is_multiple_of(S::LANES);
        if self.panel.load(&task.cells, overread, self.sources(step)) {
            self.gather_columns(step);
        }
        let is_new = |next: &&Step| {
            (&next.task.cells, self.sources(next)) != (&task.cells, self.sources(step))
        };
        let footprint = |next: &Step| {
            schedule.correlation.footprint(
                schedule.correlation.cell_runs(next.task.cells.clone()),
                self.sources(next),
            )
        };
        let next_panel = next.filter(is_new).map(footprint);
        let is_last = step.chunk.end == schedule.correlation.source_channels;
        let tiles = parts(0..task.channels.len(), schedule.tile_channels);
        let count = tiles.len();
        for (index, rows) in tiles.enumerate() {
            self.fetches.clear();
            if is_last && self.targets.len() <= MOST_AREAS {
                self.targets
                    .iter()
                    .for_each(|target| target.queue(rows.clone(), &mut self.fetches));
            }
            match next {
                _ if index + 1 < count => self.queue_weights(step, index + 1),
                Some(next) => self.queue_weights(next, 0),
                None => {}
            }
            for &area in next_panel.iter().flatten() {
                self.inputs.input.queue(area.share(index, count), &mut self.fetches);
            }
            let first_sum = if schedule.is_chunked() {
                rows.start * schedule.terms.phases.len() * schedule.pitch / S::LANES
            } else {
                0
            };
            self.multiply_tile(step, index, first_sum);
            if is_last {
                let first_channel =
                    task.group * schedule.correlation.result_channels + task.channels.start;
                let bias = self.inputs.bias.map(|bias| &bias[first_channel..]);
                let sums =
                    TileSums { schedule, sums: cast_slice(&self.sums[first_sum..]), rows, bias };
                sums.store(self.simd, &self.stretches, &mut self.targets, &mut self.spare);
            }
        }
    }

    /// The step's source channels, numbered across groups.
    fn sources(&self, step: &Step) -> Range<usize> {
        let first = step.task.group * self.schedule.correlation.source_channels;
        first + step.chunk.start..first + step.chunk.end
    }

    /// The weights of a task's tile of this `index`, and its number of channels.
    fn tile_weights(&self, task: &Task, index: usize) -> (&'a [S::Elem], usize) {
        let rows = part(task.channels.len(), self.schedule.tile_channels, index);
        let channels = task.channels.start + rows.start..task.channels.start + rows.end;
        (&self.inputs.weight[self.schedule.tile_weights(task.group, &channels)], rows.len())
    }

    fn queue_weights(&mut self, step: &Step, index: usize) {
        /// Weights that are few enough to stay in the cache.
        const FEW: usize = 16 << 10;
        if self.inputs.weight.len() <= FEW {
            return;
        }
        let (weights, channels) = self.tile_weights(step.task, index);
        for class in &self.schedule.terms.classes {
            let (first, pitch) = self.schedule.class_rows(class, channels);
            let start = first + step.chunk.start * class.shifts.len();
            let len = step.chunk.len() * class.shifts.len();
            self.fetches
                .push(weights.as_ptr(), Area { start, rows: channels * class.phases, pitch, len });
        }
    }

    fn gather_columns(&mut self, step: &Step) {
        let Task { cells, leftover, .. } = step.task;
        let entries = self.panel.entries();
        self.columns.clear();
        for (class, rows) in self.schedule.terms.classes.iter().zip(self.schedule.rows(&self.panel))
        {
            let rows = rows.first(step.chunk.len() * class.shifts.len());
            for cell in cells.len() - leftover..cells.len() {
                self.columns.extend((0..rows.len()).map(|term| entries[rows.at(term) + cell]));
            }
        }
    }

    /// Adds the step's terms to the sums of the tile of this `index`.
    fn multiply_tile(&mut self, step: &Step, index: usize, first_sum: usize) {
        let Self { simd, schedule, .. } = *self;
        let Task { ref cells, leftover, .. } = *step.task;
        let (weights, channels) = self.tile_weights(step.task, index);
        let vectors = Strided { len: (cells.len() - leftover).div_ceil(S::LANES), step: S::LANES };
        let pitch = schedule.pitch / S::LANES;
        let row_terms = step.chunk.len() * schedule.correlation.taps;
        self.fetches.spread_over(
            channels * row_terms * vectors.len / (tile_rows::<S>() * tile_vectors::<S>()),
        );

        let mut columns = &self.columns[..];
        for (class, rows) in schedule.terms.classes.iter().zip(self.schedule.rows(&self.panel)) {
            let (first, row_len) = schedule.class_rows(class, channels);
            let weights = &weights[first + step.chunk.start * class.shifts.len()..];
            let terms = step.chunk.len() * class.shifts.len();
            let data = &mut self.sums[first_sum + channels * class.phases_before * pitch..]
                [..channels * class.phases * pitch];
            if terms == 0 {
                data.fill(simd.zero());
            }
            let mut sums = Sums { data, pitch, store: Store::Overwrite };
            for run in runs(terms) {
                sums.store =
                    if step.chunk.start + run.start == 0 { Store::Overwrite } else { Store::Add };
                let weights = Weights {
                    data: &weights[run.start..],
                    rows: Strided { len: channels * class.phases, step: row_len },
                };
                let panel = Matrix {
                    data: self.panel.entries(),
                    outer: vectors,
                    depth: rows.part(run.clone()),
                };
                multiply(simd, weights, panel, &mut sums, &mut self.fetches);
                for cell in 0..leftover {
                    let column = &columns[cell * terms..][run.clone()];
                    multiply_column(
                        simd,
                        weights,
                        column,
                        &mut sums,
                        vectors.len * S::LANES + cell,
                    );
                }
            }
            columns = &columns[leftover * terms..];
        }
    }
}

fn spare_len(schedule: &Schedule) -> usize {
    let step = schedule.correlation.phases()[3];
    if step == 1 { 0 } else { step * schedule.pitch }
}
