//! Cuts a tensor into sections whose channels repeat with a short period.
//!
//! In a plane every value has the same channel, and in rows of features the channels cycle. Either
//! way a section is a sequence of pieces with the same channels. A number for each channel, such as
//! gamma, is repeated into a pattern as long as a piece, so every kernel is a plain loop over slices.

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::norm::{NormGeometry, Sets};

use crate::context::Context;
use crate::float::Float;
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::scratch::Scratch;

/// Multiply-adds that take as long as a value's trip from memory.
const MEMORY: f64 = 24.0;
/// The most patterns that any kernel works in.
const PATTERNS: usize = 6;
/// Values in a piece, unless one row is longer.
const PIECE: usize = 256;
/// Pieces in a section. Each lane of a sum adds this many terms, and a section fits the second-level cache.
const SECTION_PIECES: usize = 64;

pub(super) struct Sections {
    context: Context,
    pub geometry: NormGeometry,
    workers: Workers,
    channels: usize,
    /// The channels of a group, if the sets are groups.
    group_channels: Option<usize>,
    /// Channels in a section.
    pub period: usize,
    /// Values in a piece: a multiple of the period.
    pub piece: usize,
    /// Values in a plane, or in all the rows.
    span: usize,
    section_len: usize,
    count: usize,
}

pub(super) struct Section {
    pub values: Range<usize>,
    /// That of the first channel. Each further channel has the next.
    first_set: usize,
    channels: Range<usize>,
}

/// Some sums over one channel of one section.
pub(super) struct Summary<const SUMS: usize> {
    pub channel: usize,
    pub set: usize,
    /// The values that were summed.
    pub count: f64,
    pub sums: [f64; SUMS],
}

impl Sections {
    pub(super) fn new<T>(context: &Context, geometry: &NormGeometry) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let (spans, span, period) = match (positions, geometry.sets()) {
            (1, Sets::Channels | Sets::Fixed) => (1, batch * channels, channels),
            _ => (batch * channels, positions, 1),
        };
        // A whole number of the widest vectors, if that is not much longer.
        let unit = if period * 16 <= 4 * PIECE { period * 16 } else { period };
        // Short planes get short pieces, since their patterns are filled again for each.
        let piece = PIECE.min(span / 8).max(1).next_multiple_of(unit).min(span).max(period);
        let section_len = piece * even_part(span.div_ceil(piece).max(1), SECTION_PIECES);
        let count = spans * span.div_ceil(section_len);
        let workers = Workers::for_work(context, MEMORY * (count * section_len) as f64)
            .with_scratch(PATTERNS * piece * size_of::<T>());
        Self {
            context: *context,
            geometry: geometry.clone(),
            workers,
            channels,
            group_channels: match geometry.sets() {
                Sets::Groups(groups) => Some(channels / groups),
                _ => None,
            },
            period,
            piece,
            span,
            section_len,
            count,
        }
    }

    /// With `summary_bytes` for each channel of each section, and `set_bytes` for each set.
    pub(super) fn scratch_bytes(&self, summary_bytes: usize, set_bytes: usize) -> usize {
        let summaries = self.count * self.period * summary_bytes;
        summaries + self.geometry.set_count() * set_bytes + self.workers.scratch_bytes()
    }

    pub(super) fn name(&self) -> &'static str {
        if self.period == 1 { "Planes" } else { "Rows" }
    }

    fn get(&self, index: usize) -> Section {
        let per_span = self.span.div_ceil(self.section_len);
        let channels = self.channels;
        let span = index / per_span;
        let within = part(self.span, self.section_len, index % per_span);
        Section {
            values: span * self.span + within.start..span * self.span + within.end,
            first_set: self.group_channels.map_or(span % channels, |group| span / group),
            channels: span % channels..span % channels + self.period,
        }
    }

    /// The channel and the set of each of the first `period` values of `section`.
    pub(super) fn members(&self, section: &Section) -> impl Iterator<Item = (usize, usize)> {
        section.channels.clone().zip(section.first_set..)
    }

    /// Fills `pattern` with `value(channel, set)` for each value of a piece of `section`.
    #[inline(always)]
    pub(super) fn spread<T: Float>(
        &self,
        section: &Section,
        pattern: &mut [T],
        value: impl Fn(usize, usize) -> T,
    ) {
        for (slot, (channel, set)) in pattern.iter_mut().zip(self.members(section)) {
            *slot = value(channel, set);
        }
        self.repeat(pattern);
    }

    /// Repeats the first period through `pattern`.
    #[inline(always)]
    pub(super) fn repeat<T: Float>(&self, pattern: &mut [T]) {
        match self.period {
            1 => pattern.fill(pattern[0]),
            period => (period..pattern.len())
                .step_by(period)
                .for_each(|at| pattern.copy_within(..period, at)),
        }
    }

    /// Adds the periods of `sums` into the first.
    #[inline(always)]
    pub(super) fn collapse<T: Float>(&self, sums: &mut [T]) {
        let mut periods = sums.len() / self.period;
        while periods > 1 {
            let kept = periods.div_ceil(2);
            let (first, second) = sums[..periods * self.period].split_at_mut(kept * self.period);
            first.iter_mut().zip(second).for_each(|(sum, other)| *sum += *other);
            periods = kept;
        }
    }

    /// Has `visit` fill one summary for each channel of each section, given `N` patterns to work in.
    pub(super) fn summarise<T: Float, const N: usize, const SUMS: usize>(
        &self,
        visit: impl Fn(&Section, [&mut [T]; N], &mut [[T; SUMS]]) + Sync,
    ) -> Vec<[T; SUMS]> {
        let mut summaries = vec![[T::ZERO; SUMS]; self.count * self.period];
        let tasks = self.tasks().zip(summaries.chunks_mut(self.task_sections() * self.period));
        self.workers.for_each_with(
            tasks,
            || self.patterns(),
            |patterns, (sections, summaries)| {
                for (index, summaries) in sections.zip(summaries.chunks_mut(self.period)) {
                    visit(&self.get(index), lend(patterns), summaries);
                }
            },
        );
        summaries
    }

    /// Calls `visit` with each of the `summaries` in turn, in f64.
    pub(super) fn for_each_summary<T: Float, const SUMS: usize>(
        &self,
        summaries: &[[T; SUMS]],
        mut visit: impl FnMut(Summary<SUMS>),
    ) {
        for (index, summaries) in summaries.chunks(self.period).enumerate() {
            let section = self.get(index);
            let count = (section.values.len() / self.period) as f64;
            for ((channel, set), sums) in self.members(&section).zip(summaries) {
                visit(Summary { channel, set, count, sums: sums.map(Into::into) });
            }
        }
    }

    /// Has `visit` append the result of each section, given `N` patterns to work in.
    pub(super) fn map<T: Float, const N: usize>(
        &self,
        visit: impl Fn(&Section, [&mut [T]; N], &mut Appender<T>) + Sync,
    ) -> Vec<T> {
        let output = OrderedOutput::new(&self.context, self.geometry.layout().iter().product());
        let values = |sections: &Range<usize>| {
            self.get(sections.start).values.start..self.get(sections.end - 1).values.end
        };
        let tasks = self.tasks().map(|sections| (output.next(values(&sections)), sections));
        self.workers.for_each_with(
            tasks,
            || self.patterns(),
            |patterns, (mut stretch, sections)| {
                for index in sections {
                    visit(&self.get(index), lend(patterns), &mut stretch);
                }
            },
        );
        output.finish()
    }

    fn task_sections(&self) -> usize {
        (PIECE * SECTION_PIECES / self.section_len).max(1)
    }

    fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        parts(0..self.count, self.task_sections())
    }

    fn patterns<T: Float, const N: usize>(&self) -> [Scratch<T>; N] {
        const { assert!(N <= PATTERNS) };
        from_fn(|_| Scratch::new(self.piece))
    }
}

fn lend<T: Float, const N: usize>(patterns: &mut [Scratch<T>; N]) -> [&mut [T]; N] {
    patterns.each_mut().map(|pattern| &mut **pattern)
}
