//! Where a block's sums go in the result.

use std::array::from_fn;
use std::ops::Range;

use super::schedule::{Schedule, Task};
use crate::conv::correlation::{Dims, dense_pitches, dot, rows};
use crate::conv::epilogue::Target;
use crate::copy::interleave;
use crate::float::Float;
use crate::parts::{Area, parts};
use crate::simd::Simd;

/// Neighbouring positions of the result, in each channel of a task.
pub(super) struct Stretch {
    pub area: Area,
    /// Its first cell's, within the block.
    column: usize,
    /// The first of the phases that interleave along it.
    phase: usize,
}

/// Those of `task`. They overlap neither each other nor those of another task.
pub(super) fn list_stretches(schedule: &Schedule, task: &Task, stretches: &mut Vec<Stretch>) {
    let correlation = &schedule.correlation;
    let result = correlation.result();
    let steps = correlation.phases();
    let first_channel = task.group * correlation.result_channels + task.channels.start;
    stretches.clear();
    for run in correlation.cell_runs(task.cells.clone()) {
        for place in rows(steps) {
            let position: Dims = from_fn(|axis| run.first[axis] * steps[axis] + place[axis]);
            if (0..3).any(|axis| position[axis] >= result.lens[axis]) {
                continue;
            }
            let start = first_channel * result.channel_pitch + dot(position, result.pitches);
            let len = (run.len * steps[3]).min(result.lens[3] - position[3]);
            let joins = |last: &Stretch| {
                let is_same_item = position[1..] != [0; 3];
                schedule.terms.phases.len() == 1
                    && is_same_item
                    && last.area.start + last.area.len == start
            };
            match stretches.last_mut() {
                Some(last) if joins(last) => last.area.len += len,
                _ => stretches.push(Stretch {
                    area: Area {
                        start,
                        rows: task.channels.len(),
                        pitch: result.channel_pitch,
                        len,
                    },
                    column: run.column,
                    phase: dot(place, dense_pitches(steps)),
                }),
            }
        }
    }
}

/// The finished sums of one tile of channels, as `[class][channel][phase][cell]`.
pub(super) struct TileSums<'a, T> {
    pub schedule: &'a Schedule,
    pub sums: &'a [T],
    /// Counted from the task's first channel.
    pub rows: Range<usize>,
    /// From the task's first channel on.
    pub bias: Option<&'a [T]>,
}

impl<T: Float> TileSums<'_, T> {
    /// `spare` is room for one stretch of at least one channel.
    pub(super) fn store<S: Simd<Elem = T>>(
        &self,
        simd: S,
        stretches: &[Stretch],
        targets: &mut [Target<T>],
        spare: &mut [T],
    ) {
        let step = self.schedule.correlation.phases()[3];
        let bias = self.bias.map(|bias| &bias[self.rows.clone()]);
        for (stretch, target) in stretches.iter().zip(targets) {
            if step == 1 {
                let (first, pitch) = self.phase_rows(stretch.phase);
                target.store_rows(
                    simd,
                    self.rows.clone(),
                    (&self.sums[first + stretch.column..], pitch),
                    bias,
                );
                continue;
            }
            // Whole vectors of cells, so that no shuffle is left to a scalar loop.
            let pitch = stretch.area.len.next_multiple_of(step * S::LANES);
            for channels in parts(0..self.rows.len(), spare.len() / pitch) {
                let rows = self.rows.start + channels.start..self.rows.start + channels.end;
                let bias = bias.map(|bias| &bias[channels.start..]);
                self.interleave_rows(simd, stretch, channels.zip(spare.chunks_exact_mut(pitch)));
                target.store_rows(simd, rows, (spare, pitch), bias);
            }
        }
    }

    /// Fills the row of each of some channels with the phases of a `stretch`.
    fn interleave_rows<'b, S: Simd<Elem = T>>(
        &self,
        simd: S,
        stretch: &Stretch,
        rows: impl Iterator<Item = (usize, &'b mut [T])>,
    ) {
        let step = self.schedule.correlation.phases()[3];
        simd.vectorize(
            #[inline(always)]
            move || {
                for (channel, row) in rows {
                    interleave(
                        row,
                        step,
                        #[inline(always)]
                        |phase| {
                            let (first, pitch) = self.phase_rows(stretch.phase + phase);
                            &self.sums[first + channel * pitch + stretch.column..]
                        },
                    );
                }
            },
        );
    }

    /// Where the sums of a `phase` start in the first channel, and their distance to the next channel's.
    #[inline(always)]
    fn phase_rows(&self, phase: usize) -> (usize, usize) {
        let terms = &self.schedule.terms;
        let pitch = self.schedule.pitch;
        let phase = &terms.phases[phase];
        let class = &terms.classes[phase.class];
        ((class.phases_before * self.rows.len() + phase.member) * pitch, class.phases * pitch)
    }
}
