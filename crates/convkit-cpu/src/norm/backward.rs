//! The gradients: one pass for the sums, and one for the input.

#![allow(unsafe_code)]

use convkit_geometry::Wanted;
use convkit_geometry::norm::{NormGeometry, Sets};

use super::runs::Runs;
use super::{Affine, Patterns, first};
use crate::Element;
use crate::activation::{Function, with_function};
use crate::output::Output;
use crate::parts::parts;
use crate::simd::Simd;

pub(crate) fn backward<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    wanted: Wanted,
    operands: &[&[S::Elem]],
) -> Vec<Vec<S::Elem>> {
    let runs = Runs::new(geometry);
    let affine = Affine::new(geometry, operands);
    log::trace!("Backward of {geometry}: {} on {}", runs.name(), S::NAME);
    let input = operands[0];
    let grad = operands[4];
    let channels = affine.gamma.len();

    // For each channel of each run, the sums of the gradient and of its product with the deviation.
    let mut sums = vec![[S::Elem::ZERO; 2]; runs.len() * runs.period];
    runs.for_each(
        (&mut sums, runs.period),
        |run, [means, scales, betas, plain, weighted], sums| {
            simd.vectorize(
                #[inline(always)]
                || {
                    let patterns = affine.spread(&runs, run, [means, scales, betas]);
                    plain.fill(S::Elem::ZERO);
                    weighted.fill(S::Elem::ZERO);
                    for piece in parts(run.values.clone(), runs.piece) {
                        let input = &input[piece.clone()];
                        let grad = &grad[piece];
                        with_function!(geometry.activation(), |function| add_products(
                            function,
                            [input, grad],
                            patterns,
                            plain,
                            weighted
                        ));
                    }
                    runs.collapse(plain);
                    runs.collapse(weighted);
                },
            );
            sums.iter_mut().enumerate().for_each(|(i, sums)| *sums = [plain[i], weighted[i]]);
        },
    );

    // What a set's mean and variance give back to each input, and for each unit of its deviation.
    let mut feedback = vec![[0.0; 2]; geometry.set_count()];
    let share =
        if geometry.sets() == Sets::Fixed { None } else { Some(1.0 / geometry.set_len() as f64) };
    let mut parameters = vec![0.0; 2 * channels];
    for (index, sums) in sums.chunks(runs.period).enumerate() {
        for ((channel, set), sums) in runs.members(&runs.get(index)).zip(sums) {
            let [plain, weighted] = sums.map(Into::into);
            let factor = affine.factors[set];
            parameters[channel] += factor * weighted;
            parameters[channels + channel] += plain;
            if let Some(share) = share {
                let scale = affine.gamma[channel].into() * factor * share;
                feedback[set][0] -= scale * plain;
                feedback[set][1] -= scale * factor * factor * weighted;
            }
        }
    }

    let kernel = |input_grad: &Output<S::Elem>| {
        let count = if wanted.input { runs.len() } else { 0 };
        runs.for_each(
            (&mut vec![(); count], 1),
            |run, [means, scales, betas, grads, base, slope], _| {
                simd.vectorize(
                    #[inline(always)]
                    || {
                        let patterns = affine.spread(&runs, run, [means, scales, betas]);
                        runs.spread(run, base, |_, set| S::Elem::from_f64(feedback[set][0]));
                        runs.spread(run, slope, |_, set| S::Elem::from_f64(feedback[set][1]));
                        for piece in parts(run.values.clone(), runs.piece) {
                            let input = &input[piece.clone()];
                            let grad = &grad[piece.clone()];
                            let grads = &mut grads[..piece.len()];
                            with_function!(geometry.activation(), |function| back_to_input(
                                function,
                                [input, grad],
                                patterns,
                                [base, slope],
                                grads
                            ));
                            input_grad.write::<S>(piece.start, grads);
                        }
                    },
                )
            },
        )
    };
    // SAFETY: the runs cover each value once, and there are none without a result.
    let input_grad = unsafe { Output::fill(if wanted.input { input.len() } else { 0 }, kernel) };
    wanted.pick(input_grad, parameters.into_iter().map(S::Elem::from_f64).collect())
}

#[inline(always)]
fn add_products<T: Element>(
    function: impl Function<T>,
    [input, grad]: [&[T]; 2],
    patterns: Patterns<T>,
    plain: &mut [T],
    weighted: &mut [T],
) {
    let len = input.len();
    let [grad, means, scales, betas] = first(len, [grad, patterns[0], patterns[1], patterns[2]]);
    let plain = &mut plain[..len];
    let weighted = &mut weighted[..len];
    for i in 0..len {
        let deviation = input[i] - means[i];
        let grad = function.chain(deviation * scales[i] + betas[i], grad[i]);
        plain[i] += grad;
        weighted[i] += grad * deviation;
    }
}

#[inline(always)]
fn back_to_input<T: Element>(
    function: impl Function<T>,
    [input, grad]: [&[T]; 2],
    [means, scales, betas]: Patterns<T>,
    [bases, slopes]: [&[T]; 2],
    results: &mut [T],
) {
    let [input, grad, means, scales, betas, bases, slopes] =
        first(results.len(), [input, grad, means, scales, betas, bases, slopes]);
    for (i, result) in results.iter_mut().enumerate() {
        let deviation = input[i] - means[i];
        let grad = function.chain(deviation * scales[i] + betas[i], grad[i]);
        *result = grad * scales[i] + (bases[i] + deviation * slopes[i]);
    }
}
