//! The mean and the variance of each set.
//!
//! The first pass finds a rough mean. The second sums the deviations from it and their squares, so a
//! large mean costs no accuracy.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::norm::{MeanAndVariance, Moments};
use convkit_geometry::operator::Input;

use super::strips::{MOST_VECTORS, NAME, Strip, Strips};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::{LongSums, runs};
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::simd::Simd;

pub(in crate::norm) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let strips = Strips::of_whole_sets(simd, &moments.geometry, context);
    Plan { workers: strips.workers(1, 0), strips }.erased()
}

struct Plan<S> {
    strips: Strips<S>,
    workers: Workers,
}

/// Two sums for each vector of a strip.
type Sums<S> = [[<S as Simd>::Vector; 2]; MOST_VECTORS];

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Moments;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn run(
        &self,
        Input { input }: Input<&[S::Elem]>,
        _: &[S::Elem],
    ) -> MeanAndVariance<Vec<S::Elem>> {
        let strips = &self.strips;
        let outputs =
            [(); 2].map(|()| OrderedOutput::new(&strips.context, strips.geometry.set_count()));
        let tasks = strips.tasks().map(|task| {
            (outputs.each_ref().map(|output| output.next(strips.sets_of(&task))), task)
        });
        self.workers.for_each_with(
            tasks,
            || strips.buffer(),
            |buffer, (mut stretches, task)| {
                for index in task {
                    self.append_moments(input, &strips.get(index), buffer, &mut stretches);
                }
            },
        );
        let [mean, variance] = outputs.map(OrderedOutput::finish);
        MeanAndVariance { mean, variance }
    }
}

impl<S: Simd> Plan<S> {
    fn append_moments(
        &self,
        input: &[S::Elem],
        strip: &Strip,
        buffer: &mut [S::Vector],
        [means, variances]: &mut [Appender<S::Elem>; 2],
    ) {
        let strips = &self.strips;
        let simd = strips.simd;
        let load = |chunk: &Range<usize>, buffer: &mut [S::Vector]| {
            strips.load(input, strip, chunk, buffer);
        };
        let reload = |chunk: &Range<usize>, buffer: &mut [S::Vector]| {
            if !strips.is_one_chunk() {
                load(chunk, buffer);
            }
        };
        simd.vectorize(
            #[inline(always)]
            || {
                let weight = simd.splat(S::Elem::from_f64(1.0 / strips.members() as f64));
                let centres = self.sum(
                    strip,
                    buffer,
                    load,
                    #[inline(always)]
                    |_, value, [sum, unused]| [simd.mul_add(value, weight, sum), unused],
                );
                let deviations = self.sum(
                    strip,
                    buffer,
                    reload,
                    #[inline(always)]
                    |vector, value, [sum, squares]| {
                        let deviation = simd.sub(value, centres[vector][0]);
                        [simd.add(sum, deviation), simd.mul_add(deviation, deviation, squares)]
                    },
                );
                let mut moments = [[simd.zero(); MOST_VECTORS]; 2];
                for vector in 0..strip.vectors {
                    let shift = simd.mul(deviations[vector][0], weight);
                    let mean_square = simd.mul(deviations[vector][1], weight);
                    moments[0][vector] = simd.add(centres[vector][0], shift);
                    moments[1][vector] = simd.sub(mean_square, simd.mul(shift, shift));
                }
                // Rounding can leave the variance of a constant just below 0.
                for variance in cast_slice_mut::<_, S::Elem>(&mut moments[1][..strip.vectors]) {
                    *variance = if *variance < S::Elem::ZERO { S::Elem::ZERO } else { *variance };
                }
                means.push::<S>(&cast_slice(&moments[0])[..strip.sets.len()]);
                variances.push::<S>(&cast_slice(&moments[1])[..strip.sets.len()]);
            },
        );
    }

    /// Sums over the members. `stage` brings a chunk into the buffer, and `add` takes the number of a
    /// vector, one of its members, and its sums so far.
    #[inline(always)]
    fn sum(
        &self,
        strip: &Strip,
        buffer: &mut [S::Vector],
        stage: impl Fn(&Range<usize>, &mut [S::Vector]),
        add: impl Fn(usize, S::Vector, [S::Vector; 2]) -> [S::Vector; 2],
    ) -> Sums<S> {
        let simd = self.strips.simd;
        let mut all = [[simd.zero(); 2]; MOST_VECTORS];
        let totals = &mut all[..strip.vectors];
        let mut long_sums = LongSums::<S::Elem>::new();
        for chunk in self.strips.chunks() {
            stage(&chunk, buffer);
            for run in runs(chunk.len()) {
                long_sums.make_room(1, totals);
                for (vector, total) in totals.iter_mut().enumerate() {
                    let mut sums = [simd.zero(); 2];
                    for &value in &buffer[vector * chunk.len()..][run.clone()] {
                        sums = add(vector, value, sums);
                    }
                    *total = [simd.add(total[0], sums[0]), simd.add(total[1], sums[1])];
                }
            }
        }
        long_sums.finish(totals);
        all
    }
}
