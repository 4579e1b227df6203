//! The mean and the variance of each set.
//!
//! The first pass finds a rough mean. The second sums the deviations from it and their squares, so a
//! large mean costs no accuracy.

use convkit_geometry::norm::{MeanAndVariance, Moments};
use convkit_geometry::operator::Input;

use super::sets::{NAME, WholeSets};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::norm::totals::Totals;
use crate::output::OrderedOutput;
use crate::pieces::for_each_piece;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan(WholeSets::new(simd, &moments.geometry, context)).erased()
}

struct Plan<S>(WholeSets<S>);

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Moments;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(
        &self,
        Input { input }: Input<&[S::Elem]>,
        _: &[S::Elem],
    ) -> MeanAndVariance<Vec<S::Elem>> {
        let sets = &self.0;
        let outputs =
            [(); 2].map(|()| OrderedOutput::new(&sets.context, sets.geometry.set_count()));
        let tasks = sets
            .tasks()
            .map(|task| (outputs.each_ref().map(|output| output.next(task.clone())), task));
        sets.workers.for_each(tasks, |([mut means, mut variances], task)| {
            for set in task {
                let [mean, variance] = sets.simd.vectorize(
                    #[inline(always)]
                    || self.moments(input, set, self.rough_mean(input, set)),
                );
                means.push::<S>(&[S::Elem::from_f64(mean)]);
                variances.push::<S>(&[S::Elem::from_f64(variance)]);
            }
        });
        let [mean, variance] = outputs.map(OrderedOutput::finish);
        MeanAndVariance { mean, variance }
    }
}

impl<S: Simd> Plan<S> {
    #[inline(always)]
    fn rough_mean(&self, input: &[S::Elem], set: usize) -> S::Elem {
        let sets = &self.0;
        let simd = sets.simd;
        // Each term is divided, so that no sum of finite values overflows.
        let weight = simd.splat(S::Elem::from_f64(1.0 / sets.geometry.set_len() as f64));
        let mut totals = Totals::new(simd);
        for item in 0..sets.items {
            for run in
                sets.values(input, item, sets.planes(set..set + 1)).chunks(WholeSets::<S>::RUN)
            {
                // Two sums take turns, to hide the addition's latency.
                let mut sums = [simd.zero(); 2];
                for_each_piece::<S>(
                    run.len(),
                    #[inline(always)]
                    |piece| sums = [sums[1], simd.mul_add(piece.load(simd, run), weight, sums[0])],
                );
                totals.add([simd.add(sums[0], sums[1])], run.len());
            }
        }
        S::Elem::from_f64(totals.finish()[0])
    }

    #[inline(always)]
    fn moments(&self, input: &[S::Elem], set: usize, centre: S::Elem) -> [f64; 2] {
        let sets = &self.0;
        let simd = sets.simd;
        let centres = simd.splat(centre);
        let mut totals = Totals::new(simd);
        for item in 0..sets.items {
            for run in
                sets.values(input, item, sets.planes(set..set + 1)).chunks(WholeSets::<S>::RUN)
            {
                let mut sum = simd.zero();
                let mut squares = simd.zero();
                for_each_piece::<S>(
                    run.len(),
                    #[inline(always)]
                    |piece| {
                        prefetch(run, piece.at + sets.block_pitch(), 1);
                        let deviation = piece.trim(simd, simd.sub(piece.load(simd, run), centres));
                        sum = simd.add(sum, deviation);
                        squares = simd.mul_add(deviation, deviation, squares);
                    },
                );
                totals.add([sum, squares], run.len());
            }
        }
        let [shift, mean_square] =
            totals.finish().map(|total| total / sets.geometry.set_len() as f64);
        let variance = mean_square - shift * shift;
        // Rounding can leave the variance of a constant just below 0.
        [centre.into() + shift, if variance < 0.0 { 0.0 } else { variance }]
    }
}
