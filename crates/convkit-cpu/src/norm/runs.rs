//! Cuts a tensor into runs whose channels repeat with a short period.
//!
//! In a plane every value has the same channel, and in rows of features the channels cycle. Either
//! way a run is a sequence of equal pieces, and per-channel numbers become one pattern as long as a
//! piece, so that every kernel is a plain loop over slices.

use std::ops::Range;

use convkit_geometry::norm::{NormGeometry, Sets};

use crate::Element;
use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::scratch::Scratch;

/// Values in a piece, unless one row is longer.
const PIECE: usize = 256;
/// Pieces in a run. Each lane of a sum adds this many terms, and a run fits the second-level cache.
const RUN_PIECES: usize = 64;

pub(super) struct Runs<'a> {
    geometry: &'a NormGeometry,
    /// Channels in a run.
    pub period: usize,
    /// Values in a piece: a multiple of the period.
    pub piece: usize,
    /// Values in a plane, or in all the rows.
    span: usize,
    run_len: usize,
    count: usize,
}

pub(super) struct Run {
    pub values: Range<usize>,
    item: usize,
    channels: Range<usize>,
}

impl<'a> Runs<'a> {
    pub(super) fn new(geometry: &'a NormGeometry) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let (spans, span, period) = match (positions, geometry.sets()) {
            (1, Sets::Channels | Sets::Fixed) => (1, batch * channels, channels),
            _ => (batch * channels, positions, 1),
        };
        // A whole number of the widest vectors, if that is not much longer.
        let unit = if period * 16 <= 4 * PIECE { period * 16 } else { period };
        // Short planes get short pieces, since their patterns are filled again for each.
        let piece = PIECE.min(span / 8).max(1).next_multiple_of(unit).min(span).max(period);
        let run_len = piece * even_part(span.div_ceil(piece).max(1), RUN_PIECES);
        Self { geometry, period, piece, span, run_len, count: spans * span.div_ceil(run_len) }
    }

    pub(super) fn name(&self) -> &'static str {
        if self.period == 1 { "Planes" } else { "Rows" }
    }

    pub(super) fn len(&self) -> usize {
        self.count
    }

    pub(super) fn get(&self, index: usize) -> Run {
        let per_span = self.span.div_ceil(self.run_len);
        let channels = self.geometry.layout()[1];
        let span = index / per_span;
        let within = part(self.span, self.run_len, index % per_span);
        Run {
            values: span * self.span + within.start..span * self.span + within.end,
            item: span / channels,
            channels: span % channels..span % channels + self.period,
        }
    }

    /// The channel and the set of each of the first `period` values of `run`.
    pub(super) fn members(&self, run: &Run) -> impl Iterator<Item = (usize, usize)> {
        run.channels.clone().map(|channel| (channel, self.geometry.set_of(run.item, channel)))
    }

    /// Fills `pattern` with `value(channel, set)` for each value of a piece of `run`.
    #[inline(always)]
    pub(super) fn spread<T: Element>(
        &self,
        run: &Run,
        pattern: &mut [T],
        value: impl Fn(usize, usize) -> T,
    ) {
        for (slot, (channel, set)) in pattern.iter_mut().zip(self.members(run)) {
            *slot = value(channel, set);
        }
        self.repeat(pattern);
    }

    /// Repeats the first period through `pattern`.
    #[inline(always)]
    pub(super) fn repeat<T: Element>(&self, pattern: &mut [T]) {
        match self.period {
            1 => pattern.fill(pattern[0]),
            period => (period..pattern.len())
                .step_by(period)
                .for_each(|at| pattern.copy_within(..period, at)),
        }
    }

    /// Adds the periods of `sums` into the first.
    #[inline(always)]
    pub(super) fn collapse<T: Element>(&self, sums: &mut [T]) {
        let mut periods = sums.len() / self.period;
        while periods > 1 {
            let kept = periods.div_ceil(2);
            let (first, second) = sums[..periods * self.period].split_at_mut(kept * self.period);
            first.iter_mut().zip(second).for_each(|(sum, other)| *sum += *other);
            periods = kept;
        }
    }

    /// Calls `visit` for each run, with `N` patterns to work in and `width` entries of `results`.
    pub(super) fn for_each<T: Element, R: Send, const N: usize>(
        &self,
        (results, width): (&mut [R], usize),
        visit: impl Fn(&Run, [&mut [T]; N], &mut [R]) + Sync,
    ) {
        /// Multiply-adds that take as long as a value's trip from memory.
        const MEMORY: f64 = 24.0;
        let per_task = (PIECE * RUN_PIECES / self.run_len).max(1);
        Workers::for_work(MEMORY * (self.count * self.run_len) as f64).for_each_with(
            results.chunks_mut(per_task * width).enumerate(),
            || std::array::from_fn::<_, N, _>(|_| Scratch::new(self.piece)),
            |patterns, (task, results)| {
                for (index, results) in (task * per_task..).zip(results.chunks_mut(width)) {
                    visit(
                        &self.get(index),
                        patterns.each_mut().map(|pattern| &mut **pattern),
                        results,
                    );
                }
            },
        );
    }
}
