//! Sums and averages over each row's sources.

use bytemuck::cast_slice;
use convkit_geometry::operator::{Input, Output};
use convkit_geometry::sparse::{Scale, SparseSum};

use super::pooling::{NAME, Pooling, Reduction, Rows};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::{LongSums, RUN};
use crate::simd::Simd;

pub(crate) fn plan_sum<S: Simd>(simd: S, sum: &SparseSum, context: &Context) -> AnyKernel<S::Elem> {
    Plan { pooling: Pooling::new(simd, &sum.geometry, context), scale: sum.scale }.erased()
}

struct Plan<S> {
    pooling: Pooling<S>,
    scale: Scale,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = SparseSum;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.pooling.workers.scratch_bytes()
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let pooling = &self.pooling;
        let links = pooling.map.links();
        let output = match self.scale {
            Scale::None => pooling.run(links, input, &Sum { term_factor: one, sum_factor: one }),
            Scale::ByResult => {
                pooling.run(links, input, &Sum { term_factor: one, sum_factor: reciprocal })
            }
            Scale::BySource => {
                let reversed = pooling.map.reversed();
                let uses = reversed.links();
                let term_factor = |source| reciprocal(uses.pairs(source).len());
                pooling.run(links, input, &Sum { term_factor, sum_factor: one })
            }
        };
        Output { output }
    }
}

#[inline(always)]
fn one<T: Float>(_: usize) -> T {
    T::ONE
}

#[inline(always)]
fn reciprocal<T: Float>(count: usize) -> T {
    T::from_f64(1.0 / f64::from(count.max(1) as u32))
}

struct Sum<F, G> {
    /// Of each term, given its source.
    term_factor: F,
    /// Of each sum, given its number of terms.
    sum_factor: G,
}

impl<S, F, G> Reduction<S> for Sum<F, G>
where
    S: Simd,
    F: Fn(usize) -> S::Elem + Sync,
    G: Fn(usize) -> S::Elem + Sync,
{
    #[inline(always)]
    fn reduce(
        &self,
        simd: S,
        features: Rows<S::Elem>,
        _: usize,
        sources: &[u32],
        sums: &mut [S::Elem],
    ) {
        let channels = features.channels;
        let sum_factor = (self.sum_factor)(sources.len());
        let terms = Terms { features, sources, term_factor: &self.term_factor, sum_factor };
        if sources.len() > RUN {
            return terms.add_long(sums);
        }
        if channels < S::LANES {
            return terms.add_scalars(sums);
        }
        let mut done = 0;
        while done < channels {
            done = match (channels - done) / S::LANES {
                8.. => terms.add_vectors::<S, 8>(simd, done, sums),
                4.. => terms.add_vectors::<S, 4>(simd, done, sums),
                2.. => terms.add_vectors::<S, 2>(simd, done, sums),
                // The last vector overlaps the one before it.
                _ => terms.add_vectors::<S, 1>(simd, done.min(channels - S::LANES), sums),
            };
        }
    }
}

/// The terms of one result row.
struct Terms<'a, T, F> {
    features: Rows<'a, T>,
    sources: &'a [u32],
    term_factor: &'a F,
    sum_factor: T,
}

impl<T: Float, F: Fn(usize) -> T> Terms<'_, T, F> {
    /// Sums `VECTORS` of channels from `first` on, in registers, and returns where they end.
    #[inline(always)]
    fn add_vectors<S: Simd<Elem = T>, const VECTORS: usize>(
        &self,
        simd: S,
        first: usize,
        sums: &mut [T],
    ) -> usize {
        let len = VECTORS * S::LANES;
        let mut vectors = [simd.zero(); VECTORS];
        for &source in self.sources {
            let values = &self.features.row(source)[first..][..len];
            let factor = simd.splat((self.term_factor)(source as usize));
            for (i, vector) in vectors.iter_mut().enumerate() {
                *vector = simd.mul_add(simd.load(&values[i * S::LANES..]), factor, *vector);
            }
        }
        for vector in &mut vectors {
            *vector = simd.mul(*vector, simd.splat(self.sum_factor));
        }
        sums[first..][..len].copy_from_slice(cast_slice(&vectors));
        first + len
    }

    /// For fewer channels than fill a vector.
    #[inline(always)]
    fn add_scalars(&self, sums: &mut [T]) {
        for (channel, sum) in sums.iter_mut().enumerate() {
            let term = |&source: &u32| {
                self.features.row(source)[channel] * (self.term_factor)(source as usize)
            };
            *sum = self.sources.iter().map(term).fold(T::ZERO, |sum, term| sum + term)
                * self.sum_factor;
        }
    }

    /// For too many sources for a running sum, as a crowded voxel has.
    #[inline(never)]
    fn add_long(self, sums: &mut [T]) {
        let mut long_sums = LongSums::<T>::new();
        sums.fill(T::ZERO);
        for &source in self.sources {
            long_sums.make_room(1, sums);
            let factor = (self.term_factor)(source as usize);
            for (sum, &value) in sums.iter_mut().zip(self.features.row(source)) {
                *sum += value * factor;
            }
        }
        long_sums.finish(sums);
        for sum in sums {
            *sum = *sum * self.sum_factor;
        }
    }
}
