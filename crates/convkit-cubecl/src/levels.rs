//! Sums that stay accurate however many terms they have.
//!
//! The error of one running sum grows with its length: 60,000 equal terms lose three of f32's seven
//! digits. So a unit adds only a short run of terms, and carries that into the next level, which in
//! turn takes only a short run. Kahan's compensation would need fewer registers, but a shader compiler
//! may simplify it away.

use std::ops::AddAssign;

use cubecl::prelude::*;

use crate::grid::read_if;

/// The most that each level adds up before it is carried. Both are powers of two.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Runs {
    /// Terms of the first level.
    terms: usize,
    /// Carries into each further level.
    carries: usize,
}

impl Runs {
    /// Few levels, for kernels that keep many sums in registers. The first may lose 2.5e-6 of the
    /// sum, and each further one half as much.
    pub(crate) const LONG: Self = Self { terms: 128, carries: 64 };
    /// For sums whose error a later transform magnifies.
    pub(crate) const SHORT: Self = Self { terms: 16, carries: 16 };

    /// The levels for a loop of at most `steps`, each of which adds `step_terms` to a sum.
    pub(crate) fn levels(self, steps: usize, step_terms: usize) -> Levels {
        let first_steps = (self.terms / step_terms.next_power_of_two()).max(1);
        let mut count = 1;
        let mut capacity = first_steps;
        while capacity < steps {
            count += 1;
            capacity = capacity.saturating_mul(self.carries);
        }
        Levels { count, first_steps, carries: self.carries }
    }
}

/// How a kernel's [`Sums`] are built. Part of what picks the shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Levels {
    count: usize,
    first_steps: usize,
    carries: usize,
}

impl Levels {
    /// Enough for any tensor, so that one shader serves every size. For kernels with few sums.
    pub(crate) const ANY_LENGTH: Self = Self { count: 7, first_steps: 32, carries: 32 };

    /// The bits of the step count that are all 0 whenever `level` is full.
    fn full_mask(self, level: usize) -> u32 {
        (self.first_steps * self.carries.pow(level as u32) - 1) as u32
    }
}

/// A unit's sums, which one loop adds to. With one level they are plain running sums.
#[derive(CubeType)]
pub(crate) struct Sums<T: CubePrimitive> {
    /// `[level, sum]`.
    values: Array<T>,
    steps: u32,
    #[cube(comptime)]
    len: usize,
    #[cube(comptime)]
    levels: Levels,
}

#[cube]
impl<T: CubePrimitive + AddAssign> Sums<T> {
    /// `len` sums of nothing.
    pub(crate) fn new(#[comptime] len: usize, #[comptime] levels: Levels) -> Sums<T> {
        let mut values = Array::<T>::new(comptime![len * levels.count]);
        #[unroll]
        for at in 0..comptime![len * levels.count] {
            values[at] = T::cast_from(0.0f32);
        }
        Sums::<T> { values, steps: 0u32, len, levels }
    }

    pub(crate) fn add_term(&mut self, sum: usize, term: T) {
        self.values[sum] += term;
    }

    pub(crate) fn add_product(&mut self, sum: usize, left: T, right: T) {
        self.values[sum] = fma(left, right, self.values[sum]);
    }

    /// Carries the levels that are full. Call it once in each step of the loop.
    pub(crate) fn end_step(&mut self) {
        let levels = comptime![self.levels];
        if comptime![levels.count > 1] {
            self.steps += 1;
            // Most steps get no further than this test.
            if self.steps & comptime![levels.full_mask(0)] == 0 {
                #[unroll]
                for level in 0..comptime![levels.count - 1] {
                    if self.steps & comptime![levels.full_mask(level)] == 0 {
                        self.carry(level);
                    }
                }
            }
        }
    }

    fn carry(&mut self, #[comptime] level: usize) {
        let len = comptime![self.len];
        #[unroll]
        for at in comptime![level * len]..comptime![(level + 1) * len] {
            let run = self.values[at];
            self.add_term(at + len, run);
            self.values[at] = T::cast_from(0.0f32);
        }
    }

    pub(crate) fn total(&self, sum: usize) -> T {
        let len = comptime![self.len];
        let levels = comptime![self.levels];
        let mut total = self.values[sum];
        #[unroll]
        for level in 1..comptime![levels.count] {
            total += self.values[sum + comptime![level * len]];
        }
        total
    }
}

/// The loads that [`sum_stepped`] has in flight together.
pub(crate) const STEPPED_LOADS: usize = 8;

/// The sum of every `step`th of `values[first..end]`.
#[cube]
pub(crate) fn sum_stepped<A: Float>(values: &Array<A>, first: usize, end: usize, step: usize) -> A {
    let mut sum = Sums::<A>::new(1usize, comptime![Levels::ANY_LENGTH]);
    let count = (end.max(first) - first).div_ceil(step);
    for batch in range_stepped(0usize, count, STEPPED_LOADS) {
        let mut batch_sum = A::from_int(0);
        #[unroll]
        for load in 0..STEPPED_LOADS {
            let term = batch + load;
            batch_sum += read_if::<A, A>(values, (first + term * step) as u32, term < count);
        }
        sum.add_term(0usize, batch_sum);
        sum.end_step();
    }
    sum.total(0usize)
}
