//! Unfolds a block of cells: a row for each shift of each source channel, and a column for each cell.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::Pod;

use super::terms::{Shift, Terms};
use crate::conv::correlation::{CellRun, Correlation, Layout, volume};
use crate::parts::parts;
use crate::prefetch::{CACHE_LINE, prefetch_near};
use crate::scratch::Scratch;
use crate::simd::{Simd, Square};
use crate::storage::Values;

/// Channels that are copied side by side, so that they share the work of finding a vector.
const BUNDLE: usize = 8;

/// What one shift reads for one run of cells.
struct Span {
    /// Where its first cell reads in a channel, even if that is padding.
    source: isize,
    /// Where it starts among the rows of a channel.
    place: usize,
    len: usize,
    /// The cells that read no padding.
    inside: Range<usize>,
}

/// How a panel is laid out; the same for every block of a call.
pub(super) struct Unfolding {
    pub correlation: Correlation,
    pub terms: Terms,
    /// Source channels in a panel.
    pub chunk: usize,
    /// Elements from one row to the next.
    pub pitch: usize,
    /// The layout of a block that lies within one line, if such a block needs no unfolding.
    pub line: Option<Line>,
}

/// With taps along the width alone and at a step of 1, a channel's shifts can all read one row.
pub(super) struct Line {
    /// The least shift.
    pub first: isize,
    /// From the least shift to the greatest.
    pub halo: usize,
    /// Whether that row is the source's own, and no copy of it.
    pub is_in_place: bool,
}

impl Unfolding {
    /// The pitch for blocks of up to so many `vectors`. It leaves room for a few more cells and for a
    /// vector past them. It is an odd number of cache lines, so that a tile reads whole lines, and
    /// rows share no cache set.
    pub(super) fn pitch<S: Simd>(vectors: usize) -> usize {
        let lines = ((vectors + 2) * size_of::<S::Vector>()).div_ceil(CACHE_LINE);
        (lines | 1) * CACHE_LINE / size_of::<S::Elem>()
    }

    /// Elements from one channel of a panel to the next.
    pub(super) fn channel_pitch(&self) -> usize {
        self.terms.shifts.len().max(1) * self.pitch
    }

    /// The most rows of cells that a block meets.
    pub(super) fn block_rows(&self) -> usize {
        self.pitch.min(volume(self.correlation.cells())).div_ceil(self.correlation.cells()[3]) + 1
    }

    /// Of a panel and its list of spans, which grows by doubling.
    pub(super) fn bytes<T>(&self) -> usize {
        let spans = self.terms.shifts.len() * (self.block_rows() + 1);
        self.chunk * self.channel_pitch() * size_of::<T>() + 2 * spans * size_of::<Span>()
    }
}

/// One thread's panel.
pub(super) struct Panel<'a, S: Simd> {
    simd: S,
    unfolding: &'a Unfolding,
    source: Values<'a, S::Elem>,
    layout: Layout,
    entries: Scratch<S::Elem>,
    /// The block that it was aimed at.
    cells: Range<usize>,
    spans: Vec<Span>,
    /// Whether that block is laid out as a [`Line`].
    pub is_line: bool,
    /// Where the block starts in channel 0 of the source, if it is read there.
    in_place: Option<usize>,
    /// The channels of that block that it holds.
    channels: Range<usize>,
}

impl<'a, S: Simd> Panel<'a, S> {
    pub(super) fn new(simd: S, unfolding: &'a Unfolding, source: Values<'a, S::Elem>) -> Self {
        Self {
            simd,
            unfolding,
            source,
            layout: unfolding.correlation.source(),
            entries: Scratch::new(unfolding.chunk * unfolding.channel_pitch()),
            cells: 0..0,
            spans: Vec::new(),
            is_line: false,
            in_place: None,
            channels: 0..0,
        }
    }

    /// From its first row on.
    pub(super) fn entries(&self) -> &[S::Elem] {
        match self.in_place {
            Some(start) => {
                &self.source.full()[self.channels.start * self.layout.channel_pitch + start..]
            }
            None => &self.entries,
        }
    }

    /// Unfolds some `channels` of these `cells`, and tells whether it did not hold them already.
    /// `overread` says that they will be read in vectors of which the last reaches past them.
    pub(super) fn load(
        &mut self,
        cells: &Range<usize>,
        overread: bool,
        channels: Range<usize>,
    ) -> bool {
        if self.cells != *cells {
            self.aim(cells.clone(), overread);
        } else if self.channels == channels {
            return false;
        }
        self.channels = channels.clone();
        match self.unfolding.correlation.lines[3].step {
            _ if self.in_place.is_some() => {}
            1 => self.unfold::<1>(channels),
            2 => self.unfold::<2>(channels),
            4 => self.unfold::<4>(channels),
            8 => self.unfold::<8>(channels),
            _ => self.unfold::<0>(channels),
        }
        true
    }

    fn aim(&mut self, cells: Range<usize>, overread: bool) {
        let Unfolding { correlation, terms, pitch, line, .. } = self.unfolding;
        let runs: Vec<_> = correlation.cell_runs(cells.clone()).collect();
        self.cells = cells.clone();
        self.spans.clear();
        self.in_place = None;
        if let (Some(line), &[run]) = (line, &runs[..]) {
            let [item, z, y, _] = terms.shifts[0];
            let run = CellRun { len: run.len + line.halo, ..run };
            let span = Span::new(correlation, &self.layout, &[item, z, y, line.first], &run, 0);
            self.is_line = true;
            if !line.is_in_place {
                return self.spans.extend([span, Span::zeros(run.len)]);
            }
            if span.inside.len() == run.len && !overread && self.source.half_type().is_none() {
                self.in_place = Some(span.source as usize);
                return;
            }
        }
        self.is_line = false;
        for (row, shift) in terms.shifts.iter().enumerate() {
            self.spans.extend(
                runs.iter()
                    .map(|run| Span::new(correlation, &self.layout, shift, run, row * pitch)),
            );
            self.spans.extend(overread.then(|| Span::zeros(row * pitch + cells.len())));
        }
    }

    /// `STEP` is that along the width, or 0 for one that is gathered value by value.
    fn unfold<const STEP: usize>(&mut self, channels: Range<usize>) {
        let Self { simd, unfolding, source, .. } = *self;
        let pitches = Pitches {
            source: self.layout.channel_pitch,
            panel: unfolding.channel_pitch(),
            step: unfolding.correlation.lines[3].step,
        };
        let spans = &self.spans[..];
        for (bundle, entries) in
            parts(channels, BUNDLE).zip(self.entries.chunks_mut(BUNDLE * pitches.panel))
        {
            let bundle = Bundle { spans, pitches, channels: bundle, entries };
            match source {
                Values::Full(values) => bundle.copy::<STEP, _>(
                    simd,
                    values,
                    #[inline(always)]
                    move |values| simd.load(values),
                ),
                Values::Half(half, bits) => bundle.copy::<STEP, _>(
                    simd,
                    bits,
                    #[inline(always)]
                    move |bits| simd.widen(half, bits),
                ),
            }
        }
    }
}

/// The rows of a few channels.
struct Bundle<'a, S: Simd> {
    spans: &'a [Span],
    pitches: Pitches,
    channels: Range<usize>,
    entries: &'a mut [S::Elem],
}

impl<S: Simd> Bundle<'_, S> {
    /// `load` makes a vector of the first elements that it is given.
    fn copy<const STEP: usize, E: Pod>(
        self,
        simd: S,
        source: &[E],
        load: impl Fn(&[E]) -> S::Vector + Copy,
    ) {
        let Self { spans, pitches, channels, entries } = self;
        simd.vectorize(
            #[inline(always)]
            move || {
                for span in spans {
                    span.copy::<S, STEP, E>(
                        simd,
                        (source, load),
                        pitches,
                        channels.clone(),
                        entries,
                    );
                }
            },
        );
    }
}

#[derive(Clone, Copy)]
struct Pitches {
    /// From one channel to the next in the source.
    source: usize,
    /// From one channel to the next in the panel.
    panel: usize,
    /// From one cell to the next in the source.
    step: usize,
}

impl Span {
    /// What ends a row. Stale values in its last vector's spare lanes could be subnormal, and very slow.
    fn zeros(place: usize) -> Self {
        Self { source: 0, place, len: 1, inside: 0..0 }
    }

    /// `row` is where the row of `shift` starts.
    #[inline(always)]
    fn new(
        correlation: &Correlation,
        layout: &Layout,
        shift: &Shift,
        run: &CellRun,
        row: usize,
    ) -> Self {
        let position =
            |axis: usize| (run.first[axis] * correlation.lines[axis].step) as isize + shift[axis];
        let place = row + run.column;
        if (0..3).any(|axis| !(0..layout.lens[axis] as isize).contains(&position(axis))) {
            return Self { source: 0, place, len: run.len, inside: 0..0 };
        }
        let step = correlation.lines[3].step;
        let cells_before = |end: isize| {
            let distance = (end - position(3)).max(0) as usize;
            // Most runs meet no padding, and need no division.
            if distance > (run.len - 1) * step {
                run.len
            } else if distance == 0 {
                0
            } else {
                distance.div_ceil(step)
            }
        };
        Self {
            source: (0..4).map(|axis| position(axis) * layout.pitches[axis] as isize).sum(),
            place,
            len: run.len,
            inside: cells_before(0)..cells_before(layout.lens[3] as isize),
        }
    }

    /// Stores whole vectors, so it spills zeros into the place of the span that follows.
    #[inline(always)]
    fn copy<S: Simd, const STEP: usize, E: Pod>(
        &self,
        simd: S,
        (source, load): (&[E], impl Fn(&[E]) -> S::Vector + Copy),
        pitches: Pitches,
        channels: Range<usize>,
        entries: &mut [S::Elem],
    ) {
        let last = channels.len() - 1;
        for at in (0..self.len).step_by(S::LANES) {
            let [start, end] = [self.inside.start, self.inside.end]
                .map(|cell| cell.saturating_sub(at).min(S::LANES));
            let first =
                self.source + (channels.start * pitches.source + at * pitches.step) as isize;
            let slots = &mut entries[self.place + at..][..last * pitches.panel + S::LANES];
            let reach = last * pitches.source + STEP * S::LANES;
            match source.get(first as usize..).filter(|rest| STEP > 0 && rest.len() >= reach) {
                Some(rest) => {
                    for channel in 0..channels.len() {
                        // SAFETY: `rest` and `slots` hold the last channel's vectors, and so every one's.
                        unsafe {
                            let first = rest.get_unchecked(channel * pitches.source..);
                            let values = every_nth::<S, STEP, E>(
                                simd,
                                first.get_unchecked(..STEP * S::LANES),
                                load,
                            );
                            let slot = slots.as_mut_ptr().add(channel * pitches.panel);
                            prefetch_near(slot.wrapping_add(2 * S::LANES));
                            slot.cast::<S::Vector>().write_unaligned(simd.keep(values, start..end));
                        }
                    }
                }
                None => {
                    for (channel, slots) in slots.chunks_mut(pitches.panel).enumerate() {
                        let mut picked: Square<E> = [E::zeroed(); _];
                        for (lane, slot) in picked[..end].iter_mut().enumerate().skip(start) {
                            let at =
                                first + (channel * pitches.source + lane * pitches.step) as isize;
                            *slot = source[at as usize];
                        }
                        simd.store(slots, load(&picked));
                    }
                }
            }
        }
    }
}

/// Every `STEP`th of `values`, where `STEP` is 1, 2, 4 or 8.
#[inline(always)]
fn every_nth<S: Simd, const STEP: usize, E>(
    simd: S,
    values: &[E],
    load: impl Fn(&[E]) -> S::Vector,
) -> S::Vector {
    let mut vectors = [simd.zero(); 8];
    for (index, vector) in vectors[..STEP].iter_mut().enumerate() {
        *vector = load(&values[index * S::LANES..]);
    }
    for pairs in [4, 2, 1] {
        for pair in 0..if pairs < STEP { pairs } else { 0 } {
            vectors[pair] = simd.even_lanes(vectors[2 * pair], vectors[2 * pair + 1]);
        }
    }
    vectors[0]
}
