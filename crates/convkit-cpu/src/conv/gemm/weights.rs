//! The weights as rows of the product: `[group][tile][class][channel][phase][source channel][shift]`.
//!
//! With one phase that is the order of a convolution's weight, so only its transpose is packed.

use std::ops::Range;

use super::schedule::Schedule;
use super::terms::{Class, Phase};
use crate::copy::store_first;
use crate::parallel::Workers;
use crate::parts::parts;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed};

/// The fewest result channels that one task packs: whole cache lines of the weight.
const TASK_CHANNELS: usize = 32;

impl Schedule {
    /// Weights for each result channel.
    fn channel_weights(&self) -> usize {
        self.correlation.source_channels * self.correlation.taps
    }

    /// The weights of a `tile` of a group's result channels.
    pub(super) fn tile_weights(&self, group: usize, tile: &Range<usize>) -> Range<usize> {
        let start =
            (group * self.correlation.result_channels + tile.start) * self.channel_weights();
        start..start + tile.len() * self.channel_weights()
    }

    /// Where the rows of `class` start among the weights of a tile of so many `channels`, and their length.
    pub(super) fn class_rows(&self, class: &Class, channels: usize) -> (usize, usize) {
        let sources = self.correlation.source_channels;
        (channels * class.taps_before * sources, sources * class.shifts.len())
    }
}

pub(super) fn pack<S: Simd>(
    simd: S,
    schedule: &Schedule,
    workers: Workers,
    weight: &[S::Elem],
) -> Scratch<S::Elem> {
    let channels = schedule.correlation.result_channels;
    let task_channels = TASK_CHANNELS.next_multiple_of(schedule.tile_channels);
    let mut packed = Scratch::new(weight.len());
    let mut tasks = Vec::new();
    for (group, rows) in packed.chunks_mut(channels * schedule.channel_weights()).enumerate() {
        let own = rows
            .chunks_mut(task_channels * schedule.channel_weights())
            .zip(parts(0..channels, task_channels));
        tasks.extend(own.map(|(rows, channels)| Rows { schedule, group, channels, rows }));
    }
    let is_transpose = schedule.terms.classes.iter().all(|class| class.shifts.len() <= 1);
    workers.for_each(tasks.into_iter(), |rows| {
        if is_transpose { rows.transpose(simd, weight) } else { rows.gather(weight) }
    });
    packed
}

/// The place of some whole tiles among the packed weights.
struct Rows<'a, T> {
    schedule: &'a Schedule,
    group: usize,
    channels: Range<usize>,
    rows: &'a mut [T],
}

impl<'a, T: Copy> Rows<'a, T> {
    /// Each row's channel, counted from the first, its phase, and where it starts.
    fn starts(&self) -> impl Iterator<Item = (usize, &'a Phase, usize)> + use<'a, T> {
        let schedule = self.schedule;
        let of_channel = move |tile: Range<usize>, channel: usize| {
            schedule.terms.phases.iter().map(move |phase| {
                let class = &schedule.terms.classes[phase.class];
                let (first, len) = schedule.class_rows(class, tile.len());
                let row = (channel - tile.start) * class.phases + phase.member;
                (channel, phase, tile.start * schedule.channel_weights() + first + row * len)
            })
        };
        let tiles = parts(0..self.channels.len(), schedule.tile_channels);
        tiles.flat_map(move |tile| {
            tile.clone().flat_map(move |channel| of_channel(tile.clone(), channel))
        })
    }

    fn gather(self, weight: &[T]) {
        /// Source channels whose kernels stay in the first-level cache.
        const SOURCES: usize = 16;
        let correlation = &self.schedule.correlation;
        for sources in parts(0..correlation.source_channels, SOURCES) {
            for (channel, phase, start) in self.starts() {
                let kernels = &weight[correlation.kernel_start(
                    self.group,
                    sources.start,
                    self.channels.start + channel,
                )..];
                let row = &mut self.rows[start + sources.start * phase.taps.len()..];
                for (shift, &tap) in phase.taps.iter().enumerate() {
                    for source in 0..sources.len() {
                        row[source * phase.taps.len() + shift] =
                            kernels[source * correlation.source_weight_pitch + tap];
                    }
                }
            }
        }
    }

    /// Where no phase has several taps, each row is a column of the weight.
    fn transpose<S: Simd<Elem = T>>(self, simd: S, weight: &[T]) {
        let correlation = &self.schedule.correlation;
        let mut starts = vec![None; self.channels.len() * correlation.taps];
        for (channel, phase, start) in self.starts() {
            phase
                .taps
                .iter()
                .for_each(|tap| starts[channel * correlation.taps + tap] = Some(start));
        }
        for sources in parts(0..correlation.source_channels, S::LANES) {
            let kernels =
                &weight[correlation.kernel_start(self.group, sources.start, self.channels.start)..];
            let lanes = Lanes { count: sources.len(), pitch: correlation.source_weight_pitch };
            simd.vectorize(
                #[inline(always)]
                || {
                    load_transposed(
                        simd,
                        kernels,
                        lanes,
                        starts.len(),
                        #[inline(always)]
                        |column, values| {
                            if let Some(start) = starts[column] {
                                store_first(
                                    simd,
                                    &mut self.rows[start + sources.start..][..lanes.count],
                                    values,
                                );
                            }
                        },
                    )
                },
            );
        }
    }
}
