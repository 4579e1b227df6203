//! Long sums over vectors.

use crate::simd::Simd;

/// The most vectors that one lane adds up before its sum moves into f64.
pub(super) const RUN_VECTORS: usize = 64;

/// `N` long sums. Each is added up in lanes for a short while, and from then on in f64.
pub(super) struct Totals<S: Simd, const N: usize> {
    simd: S,
    recent: [S::Vector; N],
    /// The values that are in `recent`.
    count: usize,
    earlier: [f64; N],
}

impl<S: Simd, const N: usize> Totals<S, N> {
    #[inline(always)]
    pub(super) fn new(simd: S) -> Self {
        Self { simd, recent: [simd.zero(); N], count: 0, earlier: [0.0; N] }
    }

    /// Adds the `sums` of `count` values.
    #[inline(always)]
    pub(super) fn add(&mut self, sums: [S::Vector; N], count: usize) {
        for (recent, sum) in self.recent.iter_mut().zip(sums) {
            *recent = self.simd.add(*recent, sum);
        }
        self.count += count.max(S::LANES);
        if self.count >= RUN_VECTORS * S::LANES {
            self.settle();
        }
    }

    #[inline(always)]
    pub(super) fn finish(mut self) -> [f64; N] {
        self.settle();
        self.earlier
    }

    #[inline(always)]
    fn settle(&mut self) {
        for (earlier, recent) in self.earlier.iter_mut().zip(&mut self.recent) {
            *earlier += self.simd.sum_lanes(*recent).into();
            *recent = self.simd.zero();
        }
        self.count = 0;
    }
}
