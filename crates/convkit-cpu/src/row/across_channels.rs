//! The forward pass of `[time, channels]` at stride 1.
//!
//! It sweeps a tile of steps across a band of channels, so that memory is read and written by rows.
//! Each vector of channels keeps its recent steps next to each other, in a history. In the tensor
//! they are often a multiple of 4 KiB apart, and would all compete for one set of the cache.

#![allow(unsafe_code)]

use std::array::from_fn;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::operator::Output as Outputs;
use convkit_geometry::row::{Row, RowInputs};

use super::blocking::Blocking;
use super::filter::TILE;
use super::layout::ChannelLanes;
use super::lines::Parameters;
use crate::activation::activate;
use crate::copy::{gather, vector_starts};
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, even_part, part};
use crate::prefetch::Prefetcher;
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(super) const NAME: &str = "AcrossChannels";

pub(super) fn plan<S: Simd>(blocking: Blocking<S, ChannelLanes>) -> AnyKernel<S::Elem> {
    let geometry = &blocking.geometry;
    let time = geometry.time();
    let halo = blocking.strips.strips[0].halo;
    let rounds = 2 * halo.div_ceil(TILE).max(1);
    let slots = (halo + rounds * TILE) | 1;
    let all_lines = geometry.channels().div_ceil(S::LANES);
    let line_bytes = (slots + time.kernel) * size_of::<S::Vector>();
    let lines = even_part(all_lines, blocking.context.tuning.row.sweep_bytes / line_bytes);
    let bands = all_lines.div_ceil(lines);

    let workers = blocking.workers();
    let item_tiles = time.output.div_ceil(TILE);
    let tiles = geometry.batch() * item_tiles;
    let task_tiles = (bands * tiles).div_ceil(workers.balanced_tasks()).max(rounds).min(tiles);
    let workers = workers
        .with_scratch(lines * line_bytes + (lines + 2) * (TILE + 2) * size_of::<S::Vector>());
    Plan { blocking, workers, halo, rounds, slots, lines, bands, item_tiles, task_tiles }.erased()
}

struct Plan<S> {
    blocking: Blocking<S, ChannelLanes>,
    workers: Workers,
    /// Steps that a tile reads beyond one for each result.
    halo: usize,
    /// Tiles that a history takes before its last steps move to its front.
    rounds: usize,
    /// Steps in a history.
    slots: usize,
    /// Vectors of channels in a band.
    lines: usize,
    bands: usize,
    item_tiles: usize,
    /// Counted through the items.
    task_tiles: usize,
}

impl<S: Simd> Plan<S> {
    /// The row of the output where a tile starts.
    fn first_row(&self, tile: usize) -> usize {
        tile / self.item_tiles * self.blocking.geometry.time().output
            + tile % self.item_tiles * TILE
    }

    /// Of a tile's staged results. It is padded, so that the rows fall into different cache sets.
    fn pitch(&self) -> usize {
        (self.lines + 2) * S::LANES
    }
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Row;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn run(&self, inputs: RowInputs<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let geometry = &self.blocking.geometry;
        let pitch = geometry.channels();
        let all_tiles = geometry.batch() * self.item_tiles;
        let output = Output::new(&self.blocking.context, self.first_row(all_tiles) * pitch);
        let zeros = vec![S::Elem::ZERO; self.pitch()];
        let tasks = 0..self.bands * all_tiles.div_ceil(self.task_tiles);
        self.workers.for_each_with(
            tasks,
            || Worker::new(self, inputs, &zeros),
            |worker, task| {
                let channels = part(pitch, self.lines * S::LANES, task % self.bands);
                let tiles = part(all_tiles, self.task_tiles, task / self.bands);
                let rows = self.first_row(tiles.start)..self.first_row(tiles.end);
                let area = Area {
                    start: rows.start * pitch + channels.start,
                    rows: rows.len(),
                    pitch,
                    len: channels.len(),
                };
                // SAFETY: any two tasks differ in their band or their tiles.
                worker.sweep(channels, tiles, unsafe { output.region(area) });
            },
        );
        // SAFETY: the tasks cover the output, and each stores every row of its own.
        Outputs { output: unsafe { output.finish() } }
    }
}

/// One item's input, in the channels that a band reads.
struct Source<'a, T> {
    /// From the band's first channel on.
    values: &'a [T],
    pitch: usize,
    steps: usize,
    /// A row of padding, as long as the band is wide.
    zeros: &'a [T],
}

impl<'a, T> Source<'a, T> {
    #[inline(always)]
    fn row(&self, step: isize) -> &'a [T] {
        match step as usize {
            step if step < self.steps => &self.values[step * self.pitch..][..self.zeros.len()],
            _ => self.zeros,
        }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    inputs: RowInputs<&'a [S::Elem]>,
    zeros: &'a [S::Elem],
    parameters: Parameters<'a, S>,
    histories: Scratch<S::Vector>,
    /// Tiles that the histories have taken since their steps last moved to the front.
    round: usize,
    results: Scratch<S::Elem>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, inputs: RowInputs<&'a [S::Elem]>, zeros: &'a [S::Elem]) -> Self {
        Self {
            plan,
            inputs,
            zeros,
            parameters: Parameters::new(plan.lines, &plan.blocking.filter.taps),
            histories: Scratch::new(plan.lines * plan.slots),
            round: 0,
            results: Scratch::new(TILE * plan.pitch()),
        }
    }

    fn sweep(&mut self, channels: Range<usize>, tiles: Range<usize>, mut region: Region<S::Elem>) {
        let plan = self.plan;
        let Blocking { simd, ref geometry, ref strips, .. } = plan.blocking;
        let time = geometry.time();
        let pitch = geometry.channels();
        // A band that is narrower than a vector reads some channels before its own.
        let read = channels.start.min(pitch - S::LANES)..channels.end;
        let lines =
            vector_starts::<S>(read.len()).map(|at| read.start + at..read.start + at + S::LANES);
        self.parameters.load::<ChannelLanes>(
            simd,
            lines,
            self.inputs.weight,
            self.inputs.bias,
            time.kernel,
        );

        let mut stored_rows = 0;
        for tile in tiles.clone() {
            let item = tile / plan.item_tiles;
            let first = tile % plan.item_tiles * TILE;
            let [input_len, output_len] = geometry.item_lens(item);
            let values = &self.inputs.input[item * time.input * pitch + read.start..];
            let source =
                Source { values, pitch, steps: input_len, zeros: &self.zeros[..read.len()] };
            let first_read = first as isize + strips.strips[0].offset;
            if first == 0 || tile == tiles.start {
                self.start_histories(&source, first_read);
            }
            self.convolve_tile(&source, first_read + plan.halo as isize);
            let rows = stored_rows..stored_rows + TILE.min(time.output - first);
            stored_rows = rows.end;
            self.store_tile(
                channels.start - read.start,
                output_len.saturating_sub(first),
                &mut region,
                rows,
            );
        }
    }

    /// Fills the histories with the halo that starts at step `first`.
    fn start_histories(&mut self, source: &Source<S::Elem>, first: isize) {
        let Plan { ref blocking, halo, slots, .. } = *self.plan;
        let simd = blocking.simd;
        let histories: &mut [S::Vector] = &mut self.histories;
        self.round = 0;
        simd.vectorize(
            #[inline(always)]
            move || {
                for slot in 0..halo {
                    let row = source.row(first + slot as isize);
                    for (at, history) in
                        vector_starts::<S>(row.len()).zip(histories.chunks_exact_mut(slots))
                    {
                        history[slot] = simd.load(&row[at..]);
                    }
                }
            },
        );
    }

    /// Appends a tile of steps from `first` on to each history, and filters it into the results.
    fn convolve_tile(&mut self, source: &Source<S::Elem>, first: isize) {
        let Plan { ref blocking, halo, rounds, slots, .. } = *self.plan;
        let simd = blocking.simd;
        let pitch = self.plan.pitch();
        let rows: [_; TILE] = from_fn(|slot| source.row(first + slot as isize));
        let next_tile = Area {
            start: TILE * source.pitch,
            rows: TILE,
            pitch: source.pitch,
            len: rows[0].len(),
        };
        let mut ahead = Prefetcher::new(rows[0].as_ptr(), next_tile);
        let is_full = self.round == rounds;
        let window_start = self.round % rounds * TILE;
        self.round = self.round % rounds + 1;
        let results: &mut [S::Elem] = &mut self.results;
        let lines = vector_starts::<S>(next_tile.len).zip(self.histories.chunks_exact_mut(slots));
        let lines = lines.zip(self.parameters.lines());
        simd.vectorize(
            #[inline(always)]
            move || {
                for ((at, history), parameters) in lines {
                    ahead.fetch(TILE * size_of::<S::Vector>());
                    if is_full {
                        let (front, back) = history.split_at_mut(rounds * TILE);
                        gather(simd, cast_slice_mut(&mut front[..halo]), cast_slice(back), 1);
                    }
                    let window = &mut history[window_start..];
                    for (slot, row) in window[halo..][..TILE].iter_mut().zip(rows) {
                        *slot = simd.load(&row[at..]);
                    }
                    let sums = blocking.filter.tile(simd, cast_slice(window), parameters);
                    for (row, &sum) in sums.iter().enumerate() {
                        simd.store(&mut results[row * pitch + at..], sum);
                    }
                }
            },
        );
    }

    /// Stores the results from `column` on in `rows`. Those after the first `live_rows` are past
    /// their item's end, and zero.
    fn store_tile(
        &mut self,
        column: usize,
        live_rows: usize,
        region: &mut Region<S::Elem>,
        rows: Range<usize>,
    ) {
        let blocking = &self.plan.blocking;
        let width = region.area().len;
        let rows = rows.zip(self.results.chunks_mut(self.plan.pitch())).enumerate();
        blocking.simd.vectorize(
            #[inline(always)]
            move || {
                for (index, (row, values)) in rows {
                    let values = &mut values[column..][..width];
                    if index < live_rows {
                        activate(blocking.simd, blocking.geometry.activation(), values);
                    } else {
                        values.fill(S::Elem::ZERO);
                    }
                    region.stream::<S>(row, 0, values);
                }
            },
        );
    }
}
