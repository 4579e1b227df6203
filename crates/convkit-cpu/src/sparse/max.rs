//! The maximum over each row's sources, and its gradient.

use std::ops::Range;

use convkit_geometry::operator::{Input, InputAndGrad, Output};
use convkit_geometry::sparse::{Links, SparseMax, SparseMaxGrad};

use super::pooling::{NAME, Pooling, Reduction, Rows};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::parts::parts;
use crate::simd::Simd;

pub(crate) fn plan_max<S: Simd>(simd: S, max: &SparseMax, context: &Context) -> AnyKernel<S::Elem> {
    Plan(Pooling::new(simd, &max.geometry, context)).erased()
}

pub(crate) fn plan_max_grad<S: Simd>(
    simd: S,
    operator: &SparseMaxGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    GradPlan(Pooling::new(simd, &operator.geometry, context)).erased()
}

struct Plan<S>(Pooling<S>);

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = SparseMax;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.0.workers.scratch_bytes()
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        Output { output: self.0.run(self.0.map.links(), input, &Max) }
    }
}

#[inline(always)]
fn beats<T: Float>(value: T, best: T) -> bool {
    (value > best) | best.is_nan()
}

struct Max;

impl<S: Simd> Reduction<S> for Max {
    #[inline(always)]
    fn reduce(
        &self,
        _: S,
        features: Rows<S::Elem>,
        _: usize,
        sources: &[u32],
        largest: &mut [S::Elem],
    ) {
        let Some((&first, rest)) = sources.split_first() else {
            return largest.fill(S::Elem::ZERO);
        };
        largest.copy_from_slice(features.row(first));
        for &source in rest {
            for (best, &value) in largest.iter_mut().zip(features.row(source)) {
                *best = if beats(value, *best) { value } else { *best };
            }
        }
    }
}

struct GradPlan<S>(Pooling<S>);

impl<S: Simd> Kernel<S::Elem> for GradPlan<S> {
    type Operator = SparseMaxGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        let Pooling { map, channels, workers, .. } = &self.0;
        map.output_rows() * channels * size_of::<u32>() + workers.scratch_bytes()
    }

    fn run(
        &self,
        InputAndGrad { input, grad }: InputAndGrad<&[S::Elem]>,
        _: &[S::Elem],
    ) -> Output<Vec<S::Elem>> {
        let Pooling { simd, ref context, ref map, channels, workers } = self.0;
        let links = map.links();
        let features = Rows { values: input, channels };
        let task_rows = context.tuning.sparse_pool_rows;
        let mut winners = vec![0; grad.len()];
        let tasks = parts(0..links.rows(), task_rows).zip(winners.chunks_mut(task_rows * channels));
        workers.for_each(tasks, |(rows, winners)| {
            simd.vectorize(
                #[inline(always)]
                move || find_winners(links, features, rows, winners),
            );
        });
        let won = SumOfWon { winners: Rows { values: &winners, channels } };
        Output { output: self.0.run(map.reversed().links(), grad, &won) }
    }
}

/// The source row that wins each channel of `rows`.
#[inline(always)]
fn find_winners<T: Float>(
    links: &Links,
    features: Rows<T>,
    rows: Range<usize>,
    winners: &mut [u32],
) {
    let mut largest = vec![T::ZERO; features.channels];
    for (row, winners) in rows.zip(winners.chunks_exact_mut(features.channels)) {
        largest.fill(T::from_f64(f64::NAN));
        for &source in &links.sources()[links.pairs(row)] {
            for ((best, winner), &value) in
                largest.iter_mut().zip(winners.iter_mut()).zip(features.row(source))
            {
                (*best, *winner) =
                    if beats(value, *best) { (value, source) } else { (*best, *winner) };
            }
        }
    }
}

/// Sums the gradients of the outputs that an input row won.
struct SumOfWon<'a> {
    winners: Rows<'a, u32>,
}

impl<S: Simd> Reduction<S> for SumOfWon<'_> {
    #[inline(always)]
    fn reduce(&self, _: S, grad: Rows<S::Elem>, row: usize, outputs: &[u32], sums: &mut [S::Elem]) {
        let mut long_sums = LongSums::<S::Elem>::new();
        sums.fill(S::Elem::ZERO);
        for (i, &output) in outputs.iter().enumerate() {
            // A caller's map may join two rows by several taps.
            if i > 0 && outputs[i - 1] == output {
                continue;
            }
            long_sums.make_room(1, sums);
            for ((sum, &winner), &grad) in
                sums.iter_mut().zip(self.winners.row(output)).zip(grad.row(output))
            {
                *sum += if winner == row as u32 { grad } else { S::Elem::ZERO };
            }
        }
        long_sums.finish(sums);
    }
}
