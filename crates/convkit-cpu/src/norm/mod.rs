//! Normalisation with an activation.
//!
//! The forward pass reads the input twice and the backward pass twice more. Nothing is kept between
//! them but the moments: the activation's argument is computed again. Each run is summed in the
//! tensor's type, and the runs in f64.

#![allow(unsafe_code)]

mod runs;

use convkit_geometry::Wanted;
use convkit_geometry::norm::{NormGeometry, Sets};

use crate::Element;
use crate::activation::{Function, with_function};
use crate::output::Output;
use crate::parts::parts;
use crate::simd::Simd;
use runs::{Run, Runs};

/// Deviations are taken from each run's own mean, so a large mean costs no accuracy.
pub(crate) fn moments<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    input: &[S::Elem],
) -> Vec<S::Elem> {
    let runs = Runs::new(geometry);
    log::trace!("Moments of {geometry}: {} on {}", runs.name(), S::NAME);
    // For each channel of each run: a centre, and the sums of the deviations and of their squares.
    let mut summaries = vec![[S::Elem::ZERO; 3]; runs.len() * runs.period];
    runs.for_each((&mut summaries, runs.period), |run, [centres, sums, squares], summaries| {
        let values = &input[run.values.clone()];
        let share = S::Elem::from_f64(runs.period as f64 / values.len() as f64);
        simd.vectorize(
            #[inline(always)]
            || {
                [&mut *centres, &mut *sums, &mut *squares]
                    .into_iter()
                    .for_each(|pattern| pattern.fill(S::Elem::ZERO));
                for piece in values.chunks(runs.piece) {
                    for (centre, &value) in centres.iter_mut().zip(piece) {
                        *centre += value * share;
                    }
                }
                runs.collapse(centres);
                runs.repeat(centres);
                for piece in values.chunks(runs.piece) {
                    add_deviations(piece, centres, sums, squares);
                }
                runs.collapse(sums);
                runs.collapse(squares);
            },
        );
        for (i, summary) in summaries.iter_mut().enumerate() {
            *summary = [centres[i], sums[i], squares[i]];
        }
    });

    let (sets, set_len) = (geometry.set_count(), geometry.set_len().max(1) as f64);
    let each_summary = |visit: &mut dyn FnMut(usize, f64, [f64; 3])| {
        for (index, summaries) in summaries.chunks(runs.period).enumerate() {
            let run = runs.get(index);
            for ((_, set), summary) in runs.members(&run).zip(summaries) {
                visit(set, (run.values.len() / runs.period) as f64, summary.map(Into::into));
            }
        }
    };
    let (mut means, mut variances) = (vec![0.0; sets], vec![0.0; sets]);
    each_summary(&mut |set, count, [centre, sum, _]| {
        means[set] += (count * centre + sum) / set_len
    });
    each_summary(&mut |set, count, [centre, sum, squares]| {
        let shift = centre - means[set];
        variances[set] += (squares + shift * (2.0 * sum + count * shift)) / set_len;
    });
    // Rounding can leave the variance of a constant just below 0.
    let variances =
        variances.into_iter().map(|variance| if variance < 0.0 { 0.0 } else { variance });
    means.into_iter().chain(variances).map(S::Elem::from_f64).collect()
}

pub(crate) fn forward<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    operands: &[&[S::Elem]],
) -> Vec<S::Elem> {
    let (runs, affine) = (Runs::new(geometry), Affine::new(geometry, operands));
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

pub(crate) fn backward<S: Simd>(
    simd: S,
    geometry: &NormGeometry,
    wanted: Wanted,
    operands: &[&[S::Elem]],
) -> Vec<Vec<S::Elem>> {
    let (runs, affine) = (Runs::new(geometry), Affine::new(geometry, operands));
    log::trace!("Backward of {geometry}: {} on {}", runs.name(), S::NAME);
    let (input, grad, channels) = (operands[0], operands[4], affine.gamma.len());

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
                        let (input, grad) = (&input[piece.clone()], &grad[piece]);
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
            let ([plain, weighted], factor) = (sums.map(Into::into), affine.factors[set]);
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
                            let (input, grad) = (&input[piece.clone()], &grad[piece.clone()]);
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
        let factor = |&variance: &T| (variance.into() + geometry.epsilon()).sqrt().recip();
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
fn add_deviations<T: Element>(values: &[T], centres: &[T], sums: &mut [T], squares: &mut [T]) {
    for (((&value, &centre), sum), square) in values.iter().zip(centres).zip(sums).zip(squares) {
        *sum += value - centre;
        *square += (value - centre) * (value - centre);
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

#[inline(always)]
fn add_products<T: Element>(
    function: impl Function<T>,
    [input, grad]: [&[T]; 2],
    patterns: Patterns<T>,
    plain: &mut [T],
    weighted: &mut [T],
) {
    let len = input.len();
    let ([grad, means, scales, betas], plain, weighted) = (
        first(len, [grad, patterns[0], patterns[1], patterns[2]]),
        &mut plain[..len],
        &mut weighted[..len],
    );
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

/// With one length for all, a loop over them needs no bounds checks.
#[inline(always)]
fn first<T, const N: usize>(len: usize, mut slices: [&[T]; N]) -> [&[T]; N] {
    for slice in &mut slices {
        *slice = &slice[..len];
    }
    slices
}
