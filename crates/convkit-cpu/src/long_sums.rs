//! Sums of any length, with the rounding error of short ones.
//!
//! The error of one running sum grows with its length: 3 million times 0.1 comes out 3% short in
//! f32. So a kernel adds at most [`RUN`] terms in a register, and adds those runs to its sums in
//! memory. Before a sum there has taken too many, [`LongSums`] moves it into a total, without loss.

use std::ops::Range;

use bytemuck::{Pod, cast_slice_mut};

use crate::float::Float;
use crate::microkernel::Store;
use crate::parts::{even_part, parts};

/// The most terms in one running sum. Even if all are equal, its error stays below 1e-5 in f32.
pub(crate) const RUN: usize = 384;
/// The most additions to a sum in memory before it is moved into its total.
pub(crate) const ADDITIONS: usize = 64;

/// Cuts the `terms` of a sum into even runs.
pub(crate) fn runs(terms: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    parts(0..terms, even_part(terms.max(1), RUN))
}

/// The scratch that `bytes` of sums need with their totals, if each takes this many `additions`.
pub(crate) fn with_totals(bytes: usize, additions: usize) -> usize {
    if additions > ADDITIONS { 2 * bytes } else { bytes }
}

/// Watches over one buffer of sums, of scalars or of vectors, which every method must be given.
///
/// It allocates nothing unless the sums turn out to be long.
pub(crate) struct LongSums<T> {
    totals: Vec<T>,
    /// To any one sum, since they were last moved.
    additions: usize,
}

impl<T: Float> LongSums<T> {
    pub(crate) fn new() -> Self {
        Self { totals: Vec::new(), additions: 0 }
    }

    /// Call it before adding to each of `sums` up to `additions` times.
    #[inline(always)]
    pub(crate) fn make_room(&mut self, additions: usize, sums: &mut [impl Pod]) {
        if self.additions + additions > ADDITIONS {
            self.move_to_totals(cast_slice_mut(sums));
        }
        self.additions += additions;
    }

    /// Makes room for one more run, and says how to store it in `sums` that began undefined.
    pub(crate) fn next_run(&mut self, sums: &mut [impl Pod]) -> Store {
        let store = if self.additions == 0 { Store::Overwrite } else { Store::Add };
        self.make_room(1, sums);
        store
    }

    /// Leaves the whole of each sum in `sums`.
    #[inline(always)]
    pub(crate) fn finish(self, sums: &mut [impl Pod]) {
        let sums: &mut [T] = cast_slice_mut(sums);
        for (sum, total) in sums.iter_mut().zip(self.totals) {
            *sum += total;
        }
    }

    /// What a total loses to rounding stays behind in its sum, by Knuth's two-sum.
    #[inline(never)]
    fn move_to_totals(&mut self, sums: &mut [T]) {
        self.totals.resize(sums.len(), T::ZERO);
        for (total, sum) in self.totals.iter_mut().zip(sums) {
            let rounded = *total + *sum;
            let taken = rounded - *total;
            let lost = (*total - (rounded - taken)) + (*sum - taken);
            *total = rounded;
            // Beside an infinite total this is NaN, which would replace the infinity.
            *sum = if lost.is_nan() { T::ZERO } else { lost };
        }
        self.additions = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(terms: impl Iterator<Item = f32>) -> f32 {
        let mut long_sums = LongSums::<f32>::new();
        let mut sums = [0.0];
        for term in terms {
            long_sums.make_room(1, &mut sums);
            sums[0] += term;
        }
        long_sums.finish(&mut sums);
        sums[0]
    }

    #[test]
    fn a_sum_goes_on_growing_past_two_to_the_24() {
        assert_eq!(sum(std::iter::repeat_n(1.0, 1 << 25)), (1 << 25) as f32);
    }

    #[test]
    fn infinity_and_nan_survive() {
        let around = |value| (0..1000).map(move |at| if at == 500 { value } else { 1.0 });
        assert_eq!(sum(around(f32::NEG_INFINITY)), f32::NEG_INFINITY);
        assert!(sum(around(f32::NAN)).is_nan());
    }
}
