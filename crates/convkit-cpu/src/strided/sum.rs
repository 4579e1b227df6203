//! The sums along one axis of a dense tensor.

use crate::context::Context;
use crate::float::Float;
use crate::long_sums::LongSums;
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::LOOKAHEAD;
use crate::simd::Simd;
use crate::storage::Values;

/// Running sums of one row, which do not wait for each other.
const LANES: usize = 32;
/// Elements that are read at once. Their sums stay in the cache, and a row's running sums stay short.
const RUN: usize = 1024;

/// Of a tensor seen as `[outer, terms, inner]`.
pub(super) struct Sum<'a, S: Simd> {
    pub simd: S,
    pub values: Values<'a, S::Elem>,
    pub terms: usize,
    pub inner: usize,
}

impl<S: Simd> Sum<'_, S> {
    /// `[outer, inner]` sums, each over `divisor`.
    pub(super) fn run(&self, context: &Context, divisor: f64) -> Vec<S::Elem> {
        let mut sums = vec![S::Elem::ZERO; self.values.len() / self.terms];
        let workers = Workers::for_moving(context, self.values.len());
        let least = self.inner.min(RUN / 4);
        let task_len = sums.len().div_ceil(workers.balanced_tasks()).max(least);
        workers.for_each(sums.chunks_mut(task_len).enumerate(), |(task, sums)| {
            self.simd.vectorize(
                #[inline(always)]
                || match self.inner {
                    1 => self.add_up_rows(task * task_len, sums, divisor),
                    _ => self.add_up_columns(task * task_len, sums, divisor),
                },
            );
        });
        sums
    }

    /// `sums` are those from the `first` on.
    #[inline(always)]
    fn add_up_rows(&self, first: usize, sums: &mut [S::Elem], divisor: f64) {
        for (row, sum) in (first..).zip(sums) {
            let mut total = 0.0;
            for run in parts(row * self.terms..(row + 1) * self.terms, RUN) {
                self.values.prefetch(run.start + LOOKAHEAD, run.len());
                let values = self.values.skip(run.start);
                total += values.lend::<RUN, _>(self.simd, run.len(), run_sum).into();
            }
            *sum = S::Elem::from_f64(total / divisor);
        }
    }

    /// `sums` are those from the `first` on.
    #[inline(always)]
    fn add_up_columns(&self, mut first: usize, mut sums: &mut [S::Elem], divisor: f64) {
        let Self { simd, values, terms, inner } = *self;
        let divisor = S::Elem::from_f64(divisor);
        while !sums.is_empty() {
            let column = first % inner;
            let len = sums.len().min(inner - column).min(RUN);
            let (run, rest) = sums.split_at_mut(len);
            let start = (first - column) * terms + column;
            let mut long_sums = LongSums::<S::Elem>::new();
            for term in 0..terms {
                long_sums.make_room(1, run);
                values.skip(start + term * inner).lend::<RUN, _>(
                    simd,
                    len,
                    #[inline(always)]
                    |values| add(run, values),
                );
            }
            long_sums.finish(run);
            for sum in run {
                *sum = *sum / divisor;
            }
            first += len;
            sums = rest;
        }
    }
}

#[inline(always)]
fn add<T: Float>(sums: &mut [T], values: &[T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}

#[inline(always)]
fn run_sum<T: Float>(values: &[T]) -> T {
    let (vectors, rest) = values.as_chunks::<LANES>();
    let mut sums = [T::ZERO; LANES];
    if !vectors.is_empty() {
        for vector in vectors {
            add(&mut sums, vector);
        }
        for level in 1..=LANES.ilog2() {
            let (low, high) = sums.split_at_mut(LANES >> level);
            add(low, high);
        }
    }
    rest.iter().fold(sums[0], |sum, &value| sum + value)
}
