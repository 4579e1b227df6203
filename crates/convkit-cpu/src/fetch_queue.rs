//! Memory that a microkernel fetches while it computes.
//!
//! The pace is even, because a burst of fetches would hold up the kernel's own loads.

use std::ops::Range;

use crate::parts::Area;
use crate::prefetch::{CACHE_LINE, prefetch_line};
use crate::unroll::unroll;

/// Cache lines that are fetched together.
const LINES: usize = 4;
/// Steps of a microkernel between two chances to fetch. They are unrolled.
pub(crate) const STEPS: usize = 4;

/// The most fetches that wait. More lines than that would leave the cache before their use.
const CAPACITY: usize = 1024;

pub(crate) struct FetchQueue {
    /// Each is the first of [`LINES`] lines.
    addresses: [usize; CAPACITY],
    /// Those that are still to be fetched.
    waiting: Range<usize>,
    /// Chances from one fetch to the next.
    period: usize,
    /// Chances until the next fetch.
    countdown: usize,
}

impl FetchQueue {
    pub(crate) fn new() -> Self {
        Self { addresses: [0; _], waiting: 0..0, period: usize::MAX, countdown: usize::MAX }
    }

    pub(crate) fn clear(&mut self) {
        self.waiting = 0..0;
    }

    /// Adds `area` of the tensor that starts at `tensor`. Any area is harmless.
    #[inline]
    pub(crate) fn push<T>(&mut self, tensor: *const T, area: Area) {
        let is_dense = area.pitch == area.len;
        let area =
            if is_dense { Area::of(area.start..area.start + area.rows * area.len) } else { area };
        let mut count = self.waiting.end;
        for row in 0..area.rows {
            let first = tensor.wrapping_add(area.start + row * area.pitch);
            let mut address = first.addr() / CACHE_LINE * CACHE_LINE;
            while address < first.wrapping_add(area.len).addr() && count < CAPACITY {
                self.addresses[count] = address;
                address += LINES * CACHE_LINE;
                count += 1;
            }
        }
        self.waiting.end = count;
    }

    /// Sets the pace at which all is fetched within so many `steps`.
    pub(crate) fn spread_over(&mut self, steps: usize) {
        self.period = (steps / STEPS / (self.waiting.len() + 1)).max(1);
        self.countdown = 1;
    }

    /// One chance to fetch, for a loop whose turns each take about as long as [`STEPS`] steps.
    #[inline(always)]
    pub(crate) fn tick(&mut self) {
        self.countdown -= 1;
        if self.countdown == 0 {
            self.countdown = self.fetch_next();
        }
    }

    /// Returns the chances until the next fetch.
    #[inline(always)]
    fn fetch_next(&mut self) -> usize {
        let Some(next) = self.waiting.next() else { return usize::MAX };
        let first = std::ptr::without_provenance::<i8>(self.addresses[next]);
        for line in 0..LINES {
            prefetch_line(first.wrapping_add(line * CACHE_LINE));
        }
        self.period
    }
}

/// What a microkernel does between its steps.
pub(crate) trait Meanwhile {
    /// Takes the steps `0..steps`.
    fn between(&mut self, steps: usize, step: impl FnMut(usize));
}

/// Nothing.
impl Meanwhile for () {
    #[inline(always)]
    fn between(&mut self, steps: usize, mut step: impl FnMut(usize)) {
        for index in 0..steps {
            step(index);
        }
    }
}

impl Meanwhile for FetchQueue {
    #[inline(always)]
    fn between(&mut self, steps: usize, mut step: impl FnMut(usize)) {
        // A copy, which stays in a register.
        let mut countdown = self.countdown;
        for first in (0..steps / STEPS).map(|group| group * STEPS) {
            countdown -= 1;
            if countdown == 0 {
                countdown = self.fetch_next();
            }
            unroll!(STEP in [0, 1, 2, 3] => step(first + STEP));
        }
        self.countdown = countdown;
        for index in steps - steps % STEPS..steps {
            step(index);
        }
    }
}
