//! The microkernels: a line against a filter, and a line against another.
//!
//! Taps that lie one vector apart form a chain. The vector that one of them reads for a result is
//! the one that its neighbour reads for the next result, so a chain of four needs 11 loads for 32 multiply-adds.

use std::slice::IterMut;

use crate::long_sums::{LongSums, RUN};
use crate::prefetch::Prefetcher;
use crate::simd::Simd;
use crate::unroll::unroll;

/// Vectors of results that are summed together.
pub(super) const TILE: usize = 8;
const LONGEST_CHAIN: usize = 4;

/// Where each tap reads a line.
#[derive(Default)]
pub(super) struct Filter {
    /// The taps of one running sum, which is all that most kernels need.
    first_run: Chains,
    later_runs: Vec<Chains>,
    /// The taps, run by run and chain by chain. Weights and sums are passed in this order.
    pub taps: Vec<usize>,
}

/// For chains of each length from 1 on: the element that the first tap reads for the first result.
#[derive(Default)]
struct Chains([Vec<usize>; LONGEST_CHAIN]);

impl Filter {
    /// From each tap's number and the element that it reads for the first result.
    pub(super) fn new<S: Simd>(taps: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut taps: Vec<_> = taps.collect();
        taps.sort_by_key(|&(_, start)| (start % S::LANES, start));
        let mut ordered = Vec::new();
        let mut runs = taps.chunks(RUN).map(|run| Chains::new::<S>(run, &mut ordered));
        let first_run = runs.next().unwrap_or_default();
        let later_runs = runs.collect();
        Self { first_run, later_runs, taps: ordered }
    }

    /// The first tile of results, for these weights and this bias.
    #[inline(always)]
    pub(super) fn tile<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        (weights, bias): (&[S::Vector], S::Vector),
    ) -> [S::Vector; TILE] {
        debug_assert_eq!(weights.len(), self.taps.len());
        if self.later_runs.is_empty() {
            self.first_run.tile(simd, line, weights, bias)
        } else {
            self.long_tile(simd, line, weights, bias)
        }
    }

    /// As [`Self::tile`], for a kernel of several runs.
    #[cold]
    #[inline(never)]
    fn long_tile<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        weights: &[S::Vector],
        bias: S::Vector,
    ) -> [S::Vector; TILE] {
        let mut long_sums = LongSums::<S::Elem>::new();
        let mut sums = [bias; TILE];
        for (run, weights) in self.runs().zip(weights.chunks(RUN)) {
            long_sums.make_room(1, &mut sums);
            simd.vectorize(
                #[inline(always)]
                || {
                    let terms = run.tile(simd, line, weights, simd.zero());
                    for (sum, term) in sums.iter_mut().zip(terms) {
                        *sum = simd.add(*sum, term);
                    }
                },
            );
        }
        long_sums.finish(&mut sums);
        sums
    }

    #[inline(always)]
    fn runs(&self) -> impl Iterator<Item = &Chains> {
        std::iter::once(&self.first_run).chain(&self.later_runs)
    }

    /// Fills `results`, a whole number of tiles, and meanwhile fetches a tile's worth of `ahead`.
    #[inline(always)]
    pub(super) fn apply<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        parameters: (&[S::Vector], S::Vector),
        results: &mut [S::Elem],
        ahead: &mut [Prefetcher],
    ) {
        for (tile, results) in results.chunks_exact_mut(TILE * S::LANES).enumerate() {
            for prefetcher in &mut *ahead {
                prefetcher.fetch(TILE * size_of::<S::Vector>());
            }
            let sums = self.tile(simd, &line[tile * TILE * S::LANES..], parameters);
            for (result, &sum) in sums.iter().enumerate() {
                simd.store(&mut results[result * S::LANES..], sum);
            }
        }
    }

    /// Adds to each tap's sum its products with `grads`, which is a whole number of tiles.
    #[inline(always)]
    pub(super) fn correlate<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        grads: &[S::Elem],
        sums: &mut [S::Vector],
    ) {
        for (run, sums) in self.runs().zip(sums.chunks_mut(RUN)) {
            run.correlate(simd, line, grads, sums);
        }
    }
}

impl Chains {
    /// From sorted `(tap, start)` pairs. Appends the taps to `ordered`, chain by chain.
    fn new<S: Simd>(taps: &[(usize, usize)], ordered: &mut Vec<usize>) -> Self {
        let linked = taps.chunk_by(|a, b| a.1 + S::LANES == b.1);
        let mut chains: Vec<_> = linked.flat_map(|taps| taps.chunks(LONGEST_CHAIN)).collect();
        chains.sort_by_key(|chain| chain.len());
        let mut starts = Self::default();
        for chain in chains {
            starts.0[chain.len() - 1].push(chain[0].1);
            ordered.extend(chain.iter().map(|&(tap, _)| tap));
        }
        starts
    }

    #[inline(always)]
    fn tile<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        mut weights: &[S::Vector],
        bias: S::Vector,
    ) -> [S::Vector; TILE] {
        let mut sums = [bias; TILE];
        unroll!(LEN in [1, 2, 3, 4] => self.add_chains::<S, LEN>(simd, line, &mut weights, &mut sums));
        sums
    }

    /// Adds the chains of `LEN` taps, and takes their weights off the front of `weights`.
    #[inline(always)]
    fn add_chains<S: Simd, const LEN: usize>(
        &self,
        simd: S,
        line: &[S::Elem],
        weights: &mut &[S::Vector],
        sums: &mut [S::Vector; TILE],
    ) {
        for &start in &self.0[LEN - 1] {
            let (&own, rest) = weights.split_first_chunk::<LEN>().expect("a weight for each tap");
            *weights = rest;
            slide::<S, LEN>(
                simd,
                &line[start..],
                #[inline(always)]
                |result, link, value| sums[result] = simd.mul_add(own[link], value, sums[result]),
            );
        }
    }

    #[inline(always)]
    fn correlate<S: Simd>(
        &self,
        simd: S,
        line: &[S::Elem],
        grads: &[S::Elem],
        sums: &mut [S::Vector],
    ) {
        let mut sums = sums.iter_mut();
        unroll!(LEN in [1, 2, 3, 4] => self.correlate_chains::<S, LEN>(simd, line, grads, &mut sums));
    }

    /// Adds to the next of `sums` for each tap of the chains of `LEN` taps.
    #[inline(always)]
    fn correlate_chains<S: Simd, const LEN: usize>(
        &self,
        simd: S,
        line: &[S::Elem],
        grads: &[S::Elem],
        sums: &mut IterMut<S::Vector>,
    ) {
        for &start in &self.0[LEN - 1] {
            // Two sums for each tap, or each multiply-add would wait for the one before.
            let mut own = [[simd.zero(); 2]; LEN];
            for (tile, grads) in grads.chunks_exact(TILE * S::LANES).enumerate() {
                slide::<S, LEN>(
                    simd,
                    &line[start + tile * TILE * S::LANES..],
                    #[inline(always)]
                    |result, link, value| {
                        let grad = simd.load(&grads[result * S::LANES..]);
                        let sum = &mut own[link][result % 2];
                        *sum = simd.mul_add(grad, value, *sum);
                    },
                );
            }
            for ([even, odd], sum) in own.into_iter().zip(&mut *sums) {
                *sum = simd.add(*sum, simd.add(even, odd));
            }
        }
    }
}

/// Calls `visit(result, link, value)` for each result of a tile and each link of a chain.
#[inline(always)]
fn slide<S: Simd, const LEN: usize>(
    simd: S,
    window: &[S::Elem],
    mut visit: impl FnMut(usize, usize, S::Vector),
) {
    let window = &window[..(TILE + LEN - 1) * S::LANES];
    const { assert!(TILE + LONGEST_CHAIN - 1 == 11) };
    unroll!(VECTOR in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10] => visit_readers::<S, LEN, VECTOR>(simd, window, &mut visit));
}

/// Loads one `VECTOR` of the window, and visits each result and link that reads it.
#[inline(always)]
fn visit_readers<S: Simd, const LEN: usize, const VECTOR: usize>(
    simd: S,
    window: &[S::Elem],
    visit: &mut impl FnMut(usize, usize, S::Vector),
) {
    if VECTOR < TILE + LEN - 1 {
        let value = simd.load(&window[VECTOR * S::LANES..]);
        for link in 0..LEN {
            if (link..link + TILE).contains(&VECTOR) {
                visit(VECTOR - link, link, value);
            }
        }
    }
}
