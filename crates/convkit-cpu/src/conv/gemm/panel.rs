//! Unfolds a block of cells: a row for each shift of each source channel, and a column for each cell.

#![allow(unsafe_code)]

use std::ops::Range;

use super::schedule::{Schedule, Task};
use super::terms::Shift;
use crate::conv::correlation::{CellRun, Correlation, Layout};
use crate::index::Table;
use crate::parts::{Area, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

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

/// One thread's panel.
pub(super) struct Panel<'a, S: Simd> {
    simd: S,
    schedule: &'a Schedule,
    source: &'a [S::Elem],
    layout: Layout,
    entries: Scratch<S::Elem>,
    /// The block that `spans`, `rows` and `in_place` are for.
    cells: Range<usize>,
    spans: Vec<Span>,
    /// For each class, where the rows that it reads start.
    pub rows: &'a [Table],
    /// Where the block starts in channel 0 of the source, if it is read there.
    in_place: Option<usize>,
    /// The channels of that block that it holds.
    channels: Range<usize>,
}

impl<'a, S: Simd> Panel<'a, S> {
    pub(super) fn new(simd: S, schedule: &'a Schedule, source: &'a [S::Elem]) -> Self {
        Self {
            simd,
            schedule,
            source,
            layout: schedule.correlation.source(),
            entries: Scratch::new(schedule.panel_len()),
            cells: 0..0,
            spans: Vec::new(),
            rows: &schedule.rows,
            in_place: None,
            channels: 0..0,
        }
    }

    /// What [`Self::rows`] point into.
    pub(super) fn entries(&self) -> &[S::Elem] {
        match self.in_place {
            Some(start) => &self.source[self.channels.start * self.layout.channel_pitch + start..],
            None => &self.entries,
        }
    }

    /// The most that its list of spans takes, which grows by doubling.
    pub(super) fn spans_bytes(schedule: &Schedule) -> usize {
        2 * schedule.terms.shifts.len() * (schedule.block_rows() + 1) * size_of::<Span>()
    }

    /// Unfolds some `channels` of the cells of `task`, and tells whether it did not hold them already.
    pub(super) fn load(&mut self, task: &Task, channels: Range<usize>) -> bool {
        if self.cells != task.cells {
            self.aim(task);
        } else if self.channels == channels {
            return false;
        }
        self.channels = channels.clone();
        match self.schedule.correlation.lines[3].step {
            _ if self.in_place.is_some() => {}
            1 => self.unfold::<1>(channels),
            2 => self.unfold::<2>(channels),
            4 => self.unfold::<4>(channels),
            8 => self.unfold::<8>(channels),
            _ => self.unfold::<0>(channels),
        }
        true
    }

    fn aim(&mut self, task: &Task) {
        let Schedule { correlation, terms, pitch, rows, line, .. } = self.schedule;
        let runs: Vec<_> = correlation.cell_runs(task.cells.clone()).collect();
        self.cells = task.cells.clone();
        self.spans.clear();
        self.in_place = None;
        self.rows = rows;
        if let (Some(line), &[run]) = (line, &runs[..]) {
            let [item, z, y, _] = terms.shifts[0];
            let run = CellRun { len: run.len + line.halo, ..run };
            let span = Span::new(correlation, &self.layout, &[item, z, y, line.first], &run, 0);
            if !line.is_in_place {
                self.rows = &line.rows;
                return self.spans.extend([span, Span::zeros(run.len)]);
            }
            if span.inside.len() == run.len && (run.len - task.leftover).is_multiple_of(S::LANES) {
                self.rows = &line.rows;
                self.in_place = Some(span.source as usize);
                return;
            }
        }
        for (row, shift) in terms.shifts.iter().enumerate() {
            self.spans.extend(runs.iter().map(|run| Span::new(correlation, &self.layout, shift, run, row * pitch)));
            if !(task.cells.len() - task.leftover).is_multiple_of(S::LANES) {
                self.spans.push(Span::zeros(row * pitch + task.cells.len()));
            }
        }
    }

    /// `STEP` is that along the width, or 0 for one that is gathered value by value.
    fn unfold<const STEP: usize>(&mut self, channels: Range<usize>) {
        let Self { simd, schedule, source, .. } = *self;
        let pitches = Pitches {
            source: self.layout.channel_pitch,
            panel: schedule.panel_len() / schedule.chunk,
            step: schedule.correlation.lines[3].step,
        };
        let spans = &self.spans[..];
        for (bundle, entries) in parts(channels, BUNDLE).zip(self.entries.chunks_mut(BUNDLE * pitches.panel)) {
            simd.vectorize(
                #[inline(always)]
                move || {
                    for span in spans {
                        span.copy::<S, STEP>(simd, source, pitches, bundle.clone(), entries);
                    }
                },
            );
        }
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
    fn new(correlation: &Correlation, layout: &Layout, shift: &Shift, run: &CellRun, row: usize) -> Self {
        let position = |axis: usize| (run.first[axis] * correlation.lines[axis].step) as isize + shift[axis];
        let place = row + run.column;
        if (0..3).any(|axis| !(0..layout.lens[axis] as isize).contains(&position(axis))) {
            return Self { source: 0, place, len: run.len, inside: 0..0 };
        }
        let step = correlation.lines[3].step;
        let cells_before = |end: isize| {
            let distance = (end - position(3)).max(0) as usize;
            // Most runs meet no padding, and need no division.
            if distance > (run.len - 1) * step { run.len } else if distance == 0 { 0 } else { distance.div_ceil(step) }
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
    fn copy<S: Simd, const STEP: usize>(&self, simd: S, source: &[S::Elem], pitches: Pitches, channels: Range<usize>, entries: &mut [S::Elem]) {
        let last = channels.len() - 1;
        for at in (0..self.len).step_by(S::LANES) {
            let [start, end] = [self.inside.start, self.inside.end].map(|cell| cell.saturating_sub(at).min(S::LANES));
            let first = self.source + (channels.start * pitches.source + at * pitches.step) as isize;
            let slots = &mut entries[self.place + at..][..last * pitches.panel + S::LANES];
            let reach = last * pitches.source + STEP * S::LANES;
            match source.get(first as usize..).filter(|rest| STEP > 0 && rest.len() >= reach) {
                Some(rest) => {
                    for channel in 0..channels.len() {
                        // SAFETY: `rest` and `slots` hold the last channel's vectors, and so every one's.
                        unsafe {
                            let values = every_nth::<S, STEP>(simd, rest.as_ptr().add(channel * pitches.source));
                            let slot = slots.as_mut_ptr().add(channel * pitches.panel);
                            slot.cast::<S::Vector>().write_unaligned(simd.keep(values, start..end));
                        }
                    }
                }
                None => {
                    for (channel, slots) in slots.chunks_mut(pitches.panel).enumerate() {
                        simd.store(slots, simd.zero());
                        for lane in start..end {
                            let at = first + (channel * pitches.source + lane * pitches.step) as isize;
                            slots[lane] = source[at as usize];
                        }
                    }
                }
            }
        }
    }
}

/// Every `STEP`th value, where `STEP` is 1, 2, 4 or 8.
///
/// # Safety
///
/// `STEP` vectors must be readable at `first`.
#[inline(always)]
unsafe fn every_nth<S: Simd, const STEP: usize>(simd: S, first: *const S::Elem) -> S::Vector {
    let mut vectors = [simd.zero(); 8];
    for (index, vector) in vectors[..STEP].iter_mut().enumerate() {
        // SAFETY: the caller's contract.
        *vector = unsafe { first.cast::<S::Vector>().add(index).read_unaligned() };
    }
    for pairs in [4, 2, 1] {
        for pair in 0..if pairs < STEP { pairs } else { 0 } {
            vectors[pair] = simd.even_lanes(vectors[2 * pair], vectors[2 * pair + 1]);
        }
    }
    vectors[0]
}

/// About what some `channels` of a block read: an area for each item and slice. It is for fetching ahead.
pub(super) fn footprint(correlation: &Correlation, cells: Range<usize>, channels: Range<usize>) -> Vec<Area> {
    let layout = correlation.source();
    let reads = |axis: usize, first: usize, last: usize| correlation.lines[axis].reads(first..last + 1);
    let mut areas: Vec<Area> = Vec::new();
    let mut runs = correlation.cell_runs(cells).peekable();
    while let Some(first) = runs.next() {
        let mut last = first;
        while let Some(run) = runs.next_if(|run| run.first[..2] == first.first[..2]) {
            last = run;
        }
        let rows = reads(2, first.first[2], last.first[2]);
        let is_one_row = first.column == last.column;
        let columns = if is_one_row { reads(3, first.first[3], first.first[3] + first.len - 1) } else { 0..layout.lens[3] };
        for slice in reads(1, first.first[1], first.first[1]) {
            let plane = channels.start * layout.channel_pitch + first.first[0] * layout.pitches[0] + slice * layout.pitches[1];
            for row in rows.clone() {
                let start = plane + row * layout.pitches[2] + columns.start;
                match areas.last_mut() {
                    Some(area) if area.start + area.len == start => area.len += columns.len(),
                    _ => areas.push(Area { start, rows: channels.len(), pitch: layout.channel_pitch, len: columns.len() }),
                }
            }
        }
    }
    areas
}
