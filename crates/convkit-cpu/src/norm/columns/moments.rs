//! The mean and the variance of each column: a rough mean first, and then the deviations from it.

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::norm::{MeanAndVariance, Moments};
use convkit_geometry::operator::Input;

use super::strips::{MOST_VECTORS, NAME, Row, Strip, Strips};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::output::OrderedOutput;
use crate::pieces::for_each_piece;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan(Strips::new(simd, &moments.geometry, context)).erased()
}

struct Plan<S>(Strips<S>);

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
        let strips = &self.0;
        let outputs =
            [(); 2].map(|()| OrderedOutput::new(&strips.context, strips.geometry.set_count()));
        let tasks = strips.tasks().map(|task| {
            let sets = strips.get(task.start).sets.start..strips.get(task.end - 1).sets.end;
            (outputs.each_ref().map(|output| output.next(sets.clone())), task)
        });
        strips.workers.for_each(tasks, |(mut stretches, task)| {
            for strip in task.map(|index| strips.get(index)) {
                let moments = strips.simd.vectorize(
                    #[inline(always)]
                    || self.moments(input, &strip, &self.rough_means(input, &strip)),
                );
                for (stretch, row) in stretches.iter_mut().zip(&moments) {
                    stretch.push::<S>(&cast_slice(row)[..strip.sets.len()]);
                }
            }
        });
        let [mean, variance] = outputs.map(OrderedOutput::finish);
        MeanAndVariance { mean, variance }
    }
}

impl<S: Simd> Plan<S> {
    #[inline(always)]
    fn weight(&self) -> S::Vector {
        self.0.simd.splat(S::Elem::from_f64(1.0 / self.0.channels as f64))
    }

    #[inline(always)]
    fn rough_means(&self, input: &[S::Elem], strip: &Strip) -> Row<S> {
        let simd = self.0.simd;
        let weight = self.weight();
        let mut means = [simd.zero(); MOST_VECTORS];
        for channel in 0..self.0.channels {
            let values = strip.row(input, channel);
            for_each_piece::<S>(
                values.len(),
                #[inline(always)]
                |piece| {
                    let mean = &mut means[piece.vector::<S>()];
                    *mean = simd.mul_add(piece.load(simd, values), weight, *mean);
                },
            );
        }
        means
    }

    #[inline(always)]
    fn moments(&self, input: &[S::Elem], strip: &Strip, centres: &Row<S>) -> [Row<S>; 2] {
        let simd = self.0.simd;
        let sums = &mut [[simd.zero(); 2]; MOST_VECTORS][..strip.area.len.div_ceil(S::LANES)];
        let mut long_sums = LongSums::<S::Elem>::new();
        for channel in 0..self.0.channels {
            let values = strip.row(input, channel);
            long_sums.make_room(1, sums);
            for_each_piece::<S>(
                values.len(),
                #[inline(always)]
                |piece| {
                    prefetch(values, strip.ahead + piece.at, 1);
                    let deviation =
                        simd.sub(piece.load(simd, values), centres[piece.vector::<S>()]);
                    let [sum, squares] = &mut sums[piece.vector::<S>()];
                    *sum = simd.add(*sum, deviation);
                    *squares = simd.mul_add(deviation, deviation, *squares);
                },
            );
        }
        long_sums.finish(sums);

        let [mut means, mut variances] = [[simd.zero(); MOST_VECTORS]; 2];
        for (vector, &[sum, squares]) in sums.iter().enumerate() {
            let shift = simd.mul(sum, self.weight());
            means[vector] = simd.add(centres[vector], shift);
            variances[vector] = simd.sub(simd.mul(squares, self.weight()), simd.mul(shift, shift));
        }
        // Rounding can leave the variance of a constant just below 0.
        for variance in cast_slice_mut::<_, S::Elem>(&mut variances) {
            *variance = if *variance < S::Elem::ZERO { S::Elem::ZERO } else { *variance };
        }
        [means, variances]
    }
}
