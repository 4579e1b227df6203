//! Normalisation with an activation.
//!
//! The forward pass reads the input twice and the backward pass twice more. Nothing is kept between
//! them but the moments: the activation's argument is computed again. Each run is summed in the
//! tensor's type, and the runs in f64.

#![allow(unsafe_code)]

mod backward;
mod moments;
mod runs;

use convkit_geometry::norm::NormGeometry;

use crate::Element;
use crate::activation::{Function, with_function};
use crate::output::Output;
use crate::parts::parts;
use crate::simd::Simd;
pub(crate) use backward::backward;
pub(crate) use moments::moments;
use runs::{Run, Runs};

pub(crate) fn forward<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    operands: &[&[S::Elem]],
) -> Vec<S::Elem> {
    let runs = Runs::new(geometry);
    let affine = Affine::new(geometry, operands);
    log::trace!("Forward of {geometry}: {} on {}", runs.name(), S::NAME);
    let input = operands[0];
    let kernel = |output: &Output<S::Elem>| {
        runs.for_each((&mut vec![(); runs.len()], 1), |run, [means, scales, betas, values], _| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let patterns = affine.spread(&runs, run, [means, scales, betas]);
                    for piece in parts(run.values.clone(), runs.piece) {
                        let values = &mut values[..piece.len()];
                        with_function!(geometry.activation(), |function| normalise(
                            function,
                            &input[piece.clone()],
                            patterns,
                            values
                        ));
                        output.write::<S>(piece.start, values);
                    }
                },
            )
        })
    };
    // SAFETY: the runs cover each value once.
    unsafe { Output::fill(input.len(), kernel) }
}

/// `(x - mean) * scale + beta`.
struct Affine<'a, T> {
    gamma: &'a [T],
    beta: &'a [T],
    means: &'a [T],
    /// One over each set's deviation.
    factors: Vec<f64>,
}

/// The mean, the scale and beta of each value of a piece.
type Patterns<'a, T> = [&'a [T]; 3];

impl<'a, T: Element> Affine<'a, T> {
    fn new(geometry: &NormGeometry, operands: &[&'a [T]]) -> Self {
        let (means, variances) = operands[3].split_at(geometry.set_count());
        let factor = |&variance: &T| match variance.into() {
            // The squares overflowed. A factor of 0 would pass for a set of equal values.
            f64::INFINITY => f64::NAN,
            variance => (variance + geometry.epsilon()).sqrt().recip(),
        };
        Self {
            gamma: operands[1],
            beta: operands[2],
            means,
            factors: variances.iter().map(factor).collect(),
        }
    }

    #[inline(always)]
    fn spread<'p>(
        &self,
        runs: &Runs,
        run: &Run,
        [means, scales, betas]: [&'p mut [T]; 3],
    ) -> Patterns<'p, T> {
        runs.spread(run, means, |_, set| self.means[set]);
        runs.spread(run, scales, |channel, set| {
            T::from_f64(self.gamma[channel].into() * self.factors[set])
        });
        runs.spread(run, betas, |channel, _| self.beta[channel]);
        [means, scales, betas]
    }
}

#[inline(always)]
fn normalise<T: Element>(
    function: impl Function<T>,
    input: &[T],
    patterns: Patterns<T>,
    results: &mut [T],
) {
    let [input, means, scales, betas] =
        first(results.len(), [input, patterns[0], patterns[1], patterns[2]]);
    for (i, result) in results.iter_mut().enumerate() {
        *result = function.value((input[i] - means[i]) * scales[i] + betas[i]);
    }
}

/// With one length for all, a loop over them needs no bounds checks.
#[inline(always)]
fn first<T, const N: usize>(len: usize, mut slices: [&[T]; N]) -> [&[T]; N] {
    for slice in &mut slices {
        *slice = &slice[..len];
    }
    slices
}
