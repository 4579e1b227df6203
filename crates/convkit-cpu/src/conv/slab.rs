//! The zero-padded piece of the source that one block of cells reads.
//!
//! Each axis is stored as segments of every `step`th source position. So whatever the stride and
//! dilation, neighbouring cells read neighbouring entries, a tap is a constant offset, and nothing
//! that the taps skip is copied.

use std::array::from_fn;
use std::ops::Range;

use super::blocking::Span;
use super::correlation::{Correlation, Dims, Layout, Line, dense_pitches, dot, points, volume};
use crate::float::Float;
use crate::index::{Listed, Table};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::Values;

/// Room after each channel for a vector that starts on its last entry, in elements.
const OVERHANG: usize = 16;

struct Segment {
    /// Source position of the first entry, for a block that starts at cell 0.
    source: isize,
    start: usize,
    len: usize,
}

struct SlabAxis {
    segments: Vec<Segment>,
    /// For each position in the kernel, the entry that the block's first cell reads.
    tap_entries: Vec<usize>,
    len: usize,
    step: usize,
}

impl SlabAxis {
    fn new(line: &Line, cells: usize) -> Self {
        let step = line.step as isize;
        let mut taps = line.phases.concat();
        taps.sort_by_key(|tap| (tap.offset.rem_euclid(step), tap.offset));
        let mut axis = Self {
            segments: Vec::new(),
            tap_entries: vec![0; line.kernel],
            len: 0,
            step: line.step,
        };
        for tap in taps {
            let continues = |last: &Segment| {
                let distance = tap.offset - last.source;
                distance % step == 0 && distance / step <= last.len as isize
            };
            let mut segment = axis.segments.pop_if(|last| continues(last)).unwrap_or(Segment {
                source: tap.offset,
                start: axis.len,
                len: 0,
            });
            let shift = ((tap.offset - segment.source) / step) as usize;
            segment.len = shift + cells;
            axis.tap_entries[tap.index] = segment.start + shift;
            axis.len = segment.start + segment.len;
            axis.segments.push(segment);
        }
        // Even with no tap, every cell has an entry to point at.
        axis.len = axis.len.max(cells);
        axis
    }

    /// The parts of the segments that lie inside the source.
    fn inside(&self, first_cell: usize, source_len: usize) -> impl Iterator<Item = Span> {
        self.segments.iter().filter_map(move |segment| {
            let first = segment.source + (first_cell * self.step) as isize;
            let entries_before =
                |position: isize| ((position - first).max(0) as usize).div_ceil(self.step);
            let skipped = entries_before(0);
            let end = entries_before(source_len as isize).min(segment.len);
            (skipped < end).then(|| Span {
                tensor: (first + (skipped * self.step) as isize) as usize,
                buffer: segment.start + skipped,
                len: end - skipped,
            })
        })
    }
}

/// Where a slab keeps things; the same for every block of a call.
pub(super) struct SlabLayout {
    axes: [SlabAxis; 4],
    pitches: Dims,
    source: Layout,
    pub channel_pitch: usize,
}

/// The taps that one phase sums.
pub(super) struct Phase {
    /// Remainder along each axis.
    pub place: Dims,
    /// Positions in one channel's kernel.
    pub taps: Vec<usize>,
    /// Taps in the phases before this one.
    pub taps_before: usize,
    /// Slab offset of each tap of each channel, taps fastest.
    pub offsets: Table,
}

impl Phase {
    /// The taps of the phase that has most, and at least 1, so that every sum is written.
    pub(super) fn most_taps(phases: &[Self]) -> usize {
        phases.iter().map(|phase| phase.taps.len()).fold(1, usize::max)
    }

    /// One `run` of the terms that a `chunk` of the source `channels` adds in this phase: the number
    /// of its first packed weight, and its slab offsets. It may be empty in a phase of few taps.
    pub(super) fn terms(
        &self,
        channels: usize,
        chunk: &Range<usize>,
        run: &Range<usize>,
    ) -> (usize, Listed<'_>) {
        let count = chunk.len() * self.taps.len();
        let run = run.start.min(count)..run.end.min(count);
        let first = self.taps_before * channels + chunk.start * self.taps.len() + run.start;
        (first, self.offsets.part(run))
    }
}

impl SlabLayout {
    pub(super) fn new(correlation: &Correlation, cells: Dims) -> Self {
        let axes: [SlabAxis; 4] =
            from_fn(|axis| SlabAxis::new(&correlation.lines[axis], cells[axis]));
        let lens = axes.each_ref().map(|axis| axis.len);
        // An odd number of cache lines, so that channels do not compete for one cache set.
        let channel_pitch = (volume(lens) + OVERHANG).next_multiple_of(OVERHANG) | OVERHANG;
        Self { axes, pitches: dense_pitches(lens), source: correlation.source(), channel_pitch }
    }

    /// The memory that a slab of `channels` takes.
    pub(super) fn bytes<T>(&self, channels: usize) -> usize {
        channels * self.channel_pitch * size_of::<T>()
    }

    /// Offset of a cell's window.
    pub(super) fn origin(&self, cell: Dims) -> usize {
        dot(cell, self.pitches)
    }

    /// The window of every cell of a block.
    pub(super) fn cell_origins(&self, cells: Dims) -> Table {
        points(cells).map(|cell| self.origin(cell)).collect()
    }

    /// The window of every `lanes`th cell of each row of a block.
    pub(super) fn vector_origins(
        &self,
        [batch, depth, height, width]: Dims,
        lanes: usize,
    ) -> Table {
        let vectors = points([batch, depth, height, width.div_ceil(lanes)]);
        vectors.map(|[n, d, h, vector]| self.origin([n, d, h, vector * lanes])).collect()
    }

    /// Every phase in row-major order, with offsets for a slab of `channels`.
    pub(super) fn phases(&self, correlation: &Correlation, channels: usize) -> Vec<Phase> {
        let kernel_pitches = dense_pitches(correlation.dims(|line| line.kernel));
        let mut taps_so_far = 0;
        let phase = |place: Dims| {
            let lists: [_; 4] = from_fn(|axis| &correlation.lines[axis].phases[place[axis]]);
            let (taps, entries): (Vec<usize>, Vec<usize>) = points(lists.map(Vec::len))
                .map(|choice| {
                    let tap: Dims = from_fn(|axis| lists[axis][choice[axis]].index);
                    (
                        dot(tap, kernel_pitches),
                        self.origin(from_fn(|axis| self.axes[axis].tap_entries[tap[axis]])),
                    )
                })
                .unzip();
            let in_channel = |channel: usize| {
                entries.iter().map(move |entry| channel * self.channel_pitch + entry)
            };
            let taps_before = taps_so_far;
            taps_so_far += taps.len();
            Phase {
                place,
                taps,
                taps_before,
                offsets: (0..channels).flat_map(in_channel).collect(),
            }
        };
        points(correlation.phases()).map(phase).collect()
    }
}

/// One thread's slab.
pub(super) struct Slab<'a, T> {
    layout: &'a SlabLayout,
    source: Values<'a, T>,
    entries: Scratch<T>,
    /// The block that `spans` and the zeros between them were prepared for.
    first_cell: Option<Dims>,
    spans: Vec<Span>,
}

impl<'a, T: Float> Slab<'a, T> {
    pub(super) fn new(layout: &'a SlabLayout, source: Values<'a, T>, channels: usize) -> Self {
        let entries = Scratch::new(channels * layout.channel_pitch);
        Self { layout, source, entries, first_cell: None, spans: Vec::new() }
    }

    /// Copies `channels` of the block at `first_cell`.
    pub(super) fn load(
        &mut self,
        simd: impl Simd<Elem = T>,
        first_cell: Dims,
        channels: Range<usize>,
    ) -> &[T] {
        if self.first_cell != Some(first_cell) {
            self.aim(first_cell);
        }
        let step = self.layout.axes[3].step;
        let pitch = self.layout.source.channel_pitch;
        let spans = &self.spans[..];
        for (channel, entries) in
            channels.zip(self.entries.chunks_exact_mut(self.layout.channel_pitch))
        {
            let source = self.source.skip(channel * pitch);
            simd.vectorize(
                #[inline(always)]
                move || {
                    for span in spans {
                        // The hardware cannot guess that the next channel's block follows.
                        source.prefetch(pitch + span.tensor, span.len * step.min(4));
                        let row = &mut entries[span.buffer..][..span.len];
                        source.skip(span.tensor).gather(simd, row, step);
                    }
                },
            );
        }
        &self.entries
    }

    fn aim(&mut self, first_cell: Dims) {
        let SlabLayout { axes, pitches, source, .. } = self.layout;
        let inside = |axis: usize| axes[axis].inside(first_cell[axis], source.lens[axis]);
        let outer: [Vec<(usize, usize)>; 3] = from_fn(|axis| {
            let entries = |span: Span| {
                (0..span.len).map(move |i| (span.tensor + i * axes[axis].step, span.buffer + i))
            };
            let offsets =
                |(tensor, buffer)| (tensor * source.pitches[axis], buffer * pitches[axis]);
            inside(axis).flat_map(entries).map(offsets).collect()
        });
        let row: Vec<Span> = inside(3).collect();

        let previous = std::mem::take(&mut self.spans);
        let choices = points([outer[0].len(), outer[1].len(), outer[2].len(), row.len()]);
        self.spans.extend(choices.map(|[n, d, h, w]| Span {
            tensor: outer[0][n].0 + outer[1][d].0 + outer[2][h].0 + row[w].tensor,
            buffer: outer[0][n].1 + outer[1][d].1 + outer[2][h].1 + row[w].buffer,
            len: row[w].len,
        }));
        // Blocks that meet the padding in the same places keep the zeros.
        let footprint = |span: &Span| (span.buffer, span.len);
        if self.first_cell.is_none()
            || !previous.iter().map(footprint).eq(self.spans.iter().map(footprint))
        {
            self.entries.fill(T::ZERO);
        }
        self.first_cell = Some(first_cell);
    }
}
