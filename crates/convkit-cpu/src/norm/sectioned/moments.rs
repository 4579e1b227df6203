//! The mean and the variance of each set.
//!
//! Deviations are taken from each section's own mean, so a large mean costs no accuracy.

use convkit_geometry::norm::{MeanAndVariance, Moments};
use convkit_geometry::operator::Input;

use super::sections::{Sections, Summary};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan { simd, sections: Sections::new::<S::Elem>(context, &moments.geometry) }.erased()
}

struct Plan<S> {
    simd: S,
    sections: Sections,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Moments;

    fn name(&self) -> &'static str {
        self.sections.name()
    }

    fn scratch_bytes(&self) -> usize {
        self.sections.scratch_bytes(size_of::<[S::Elem; 3]>(), size_of::<[f64; 2]>())
    }

    fn run(
        &self,
        Input { input }: Input<&[S::Elem]>,
        _: &[S::Elem],
    ) -> MeanAndVariance<Vec<S::Elem>> {
        let summaries = self.sections.summarise(|section, patterns, summaries| {
            self.summarise(&input[section.values.clone()], patterns, summaries)
        });
        self.combine(&summaries)
    }
}

impl<S: Simd> Plan<S> {
    /// For each channel of a section: a centre, and the sums of the deviations and of their squares.
    fn summarise(
        &self,
        values: &[S::Elem],
        [centres, sums, squares]: [&mut [S::Elem]; 3],
        summaries: &mut [[S::Elem; 3]],
    ) {
        let sections = &self.sections;
        let weight = S::Elem::from_f64(sections.period as f64 / values.len() as f64);
        self.simd.vectorize(
            #[inline(always)]
            || {
                centres.fill(S::Elem::ZERO);
                for piece in values.chunks(sections.piece) {
                    for (centre, &value) in centres.iter_mut().zip(piece) {
                        *centre += value * weight;
                    }
                }
                sections.collapse(centres);
                sections.repeat(centres);

                sums.fill(S::Elem::ZERO);
                squares.fill(S::Elem::ZERO);
                for piece in values.chunks(sections.piece) {
                    // This pass reads from the cache, which leaves memory free for the next section.
                    prefetch(piece, values.len(), piece.len());
                    add_deviations(piece, centres, sums, squares);
                }
                sections.collapse(sums);
                sections.collapse(squares);
            },
        );
        for (i, summary) in summaries.iter_mut().enumerate() {
            *summary = [centres[i], sums[i], squares[i]];
        }
    }

    fn combine(&self, summaries: &[[S::Elem; 3]]) -> MeanAndVariance<Vec<S::Elem>> {
        let geometry = &self.sections.geometry;
        let set_len = geometry.set_len() as f64;
        let mut means = vec![0.0; geometry.set_count()];
        self.sections.for_each_summary(
            summaries,
            |Summary { set, count, sums: [centre, sum, _], .. }| {
                means[set] += (count * centre + sum) / set_len;
            },
        );
        let mut variances = vec![0.0; geometry.set_count()];
        self.sections.for_each_summary(summaries, |Summary { set, count, sums, .. }| {
            let [centre, sum, squares] = sums;
            let shift = centre - means[set];
            variances[set] += (squares + shift * (2.0 * sum + count * shift)) / set_len;
        });
        // Rounding can leave the variance of a constant just below 0.
        let not_negative = |variance: f64| if variance < 0.0 { 0.0 } else { variance };
        MeanAndVariance {
            mean: means.into_iter().map(S::Elem::from_f64).collect(),
            variance: variances.into_iter().map(not_negative).map(S::Elem::from_f64).collect(),
        }
    }
}

#[inline(always)]
fn add_deviations<T: Float>(values: &[T], centres: &[T], sums: &mut [T], squares: &mut [T]) {
    for (((&value, &centre), sum), square) in values.iter().zip(centres).zip(sums).zip(squares) {
        *sum += value - centre;
        *square += (value - centre) * (value - centre);
    }
}
