//! The gradients: one pass for the sums, and one for the input.

use convkit_geometry::norm::{NormGrad, NormGradInputs, NormGrads, Sets};
use convkit_geometry::operator::Wanted;

use super::affine::{Affine, Patterns, first};
use super::sections::{Section, Sections, Summary};
use crate::activation::{Formula, with_formula};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::Appender;
use crate::parts::parts;
use crate::simd::Simd;

pub(in crate::norm) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let sections = Sections::new::<S::Elem>(context, &operator.geometry);
    Plan { simd, sections, wanted: operator.wanted }.erased()
}

struct Plan<S> {
    simd: S,
    sections: Sections,
    wanted: Wanted,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = NormGrad;

    fn name(&self) -> &'static str {
        self.sections.name()
    }

    fn scratch_bytes(&self) -> usize {
        let parameters = self.sections.geometry.layout()[1] * size_of::<[f64; 2]>();
        let set_bytes = size_of::<f64>() + size_of::<Feedback>();
        self.sections.scratch_bytes(size_of::<[S::Elem; 2]>(), set_bytes) + parameters
    }

    fn run(&self, inputs: NormGradInputs<&[S::Elem]>, _: &[S::Elem]) -> NormGrads<Vec<S::Elem>> {
        let Self { simd, ref sections, wanted } = *self;
        let (inputs, grad) = inputs.split();
        let affine = Affine::new(&sections.geometry, inputs);
        let pass = Pass { simd, sections, affine, input: inputs.input, grad };
        let summaries =
            sections.summarise(|section, patterns, sums| pass.summarise(section, patterns, sums));
        let totals = pass.combine(&summaries);
        let input_grad = || {
            sections.map(|section, patterns, stretch| {
                pass.input_grad(&totals.feedback, section, patterns, stretch)
            })
        };
        let narrow = |values: &[f64]| values.iter().copied().map(S::Elem::from_f64).collect();
        NormGrads {
            input: wanted.input.then(input_grad),
            gamma: wanted.parameters.then(|| narrow(&totals.gamma)),
            beta: wanted.parameters.then(|| narrow(&totals.beta)),
        }
    }
}

/// What a set's mean and variance give back to each of its inputs.
#[derive(Clone, Copy, Default)]
struct Feedback {
    base: f64,
    /// For each unit of the input's deviation from the mean.
    slope: f64,
}

/// The sums over the whole tensor.
struct Totals {
    gamma: Vec<f64>,
    beta: Vec<f64>,
    feedback: Vec<Feedback>,
}

struct Pass<'a, S: Simd> {
    simd: S,
    sections: &'a Sections,
    affine: Affine<'a, S::Elem>,
    input: &'a [S::Elem],
    grad: &'a [S::Elem],
}

impl<S: Simd> Pass<'_, S> {
    /// For each channel of a section, the sums of the gradient and of its product with the deviation.
    fn summarise(
        &self,
        section: &Section,
        [means, scales, betas, plain, weighted]: [&mut [S::Elem]; 5],
        summaries: &mut [[S::Elem; 2]],
    ) {
        let Self { simd, sections, input, grad, .. } = *self;
        simd.vectorize(
            #[inline(always)]
            || {
                let patterns = self.affine.spread(sections, section, [means, scales, betas]);
                plain.fill(S::Elem::ZERO);
                weighted.fill(S::Elem::ZERO);
                for piece in parts(section.values.clone(), sections.piece) {
                    let values = [&input[piece.clone()], &grad[piece]];
                    with_formula!(
                        sections.geometry.activation(),
                        add_products(simd, values, patterns, plain, weighted)
                    );
                }
                sections.collapse(plain);
                sections.collapse(weighted);
            },
        );
        for (i, summary) in summaries.iter_mut().enumerate() {
            *summary = [plain[i], weighted[i]];
        }
    }

    fn combine(&self, summaries: &[[S::Elem; 2]]) -> Totals {
        let geometry = &self.sections.geometry;
        let per_channel = || vec![0.0; self.affine.gamma.len()];
        let feedback = vec![Feedback::default(); geometry.set_count()];
        let mut totals = Totals { gamma: per_channel(), beta: per_channel(), feedback };
        let has_own_moments = geometry.sets() != Sets::Fixed;
        let weight = 1.0 / geometry.set_len() as f64;
        self.sections.for_each_summary(summaries, |Summary { channel, set, sums, .. }| {
            let [plain, weighted] = sums;
            let factor = self.affine.factors[set];
            totals.gamma[channel] += factor * weighted;
            totals.beta[channel] += plain;
            if has_own_moments {
                let scale = self.affine.gamma[channel].into() * factor * weight;
                totals.feedback[set].base -= scale * plain;
                totals.feedback[set].slope -= scale * factor * factor * weighted;
            }
        });
        totals
    }

    fn input_grad(
        &self,
        feedback: &[Feedback],
        section: &Section,
        [means, scales, betas, results, bases, slopes]: [&mut [S::Elem]; 6],
        stretch: &mut Appender<S::Elem>,
    ) {
        let Self { simd, sections, input, grad, .. } = *self;
        simd.vectorize(
            #[inline(always)]
            || {
                let patterns = self.affine.spread(sections, section, [means, scales, betas]);
                sections.spread(section, bases, |_, set| S::Elem::from_f64(feedback[set].base));
                sections.spread(section, slopes, |_, set| S::Elem::from_f64(feedback[set].slope));
                for piece in parts(section.values.clone(), sections.piece) {
                    let results = &mut results[..piece.len()];
                    let values = [&input[piece.clone()], &grad[piece]];
                    with_formula!(
                        sections.geometry.activation(),
                        back_to_input(simd, values, patterns, [bases, slopes], results)
                    );
                    stretch.stream::<S>(results);
                }
            },
        );
    }
}

#[inline(always)]
fn add_products<S: Simd<Elem = T>, T: Float>(
    formula: impl Formula<S>,
    _: S,
    [input, grad]: [&[T]; 2],
    [means, scales, betas]: Patterns<T>,
    plain: &mut [T],
    weighted: &mut [T],
) {
    let len = input.len();
    let [grad, means, scales, betas] = first(len, [grad, means, scales, betas]);
    let plain = &mut plain[..len];
    let weighted = &mut weighted[..len];
    for i in 0..len {
        let deviation = input[i] - means[i];
        let grad = formula.chain(deviation * scales[i] + betas[i], grad[i]);
        plain[i] += grad;
        weighted[i] += grad * deviation;
    }
}

#[inline(always)]
fn back_to_input<S: Simd<Elem = T>, T: Float>(
    formula: impl Formula<S>,
    _: S,
    [input, grad]: [&[T]; 2],
    [means, scales, betas]: Patterns<T>,
    [bases, slopes]: [&[T]; 2],
    results: &mut [T],
) {
    let [input, grad, means, scales, betas, bases, slopes] =
        first(results.len(), [input, grad, means, scales, betas, bases, slopes]);
    for (i, result) in results.iter_mut().enumerate() {
        let deviation = input[i] - means[i];
        let grad = formula.chain(deviation * scales[i] + betas[i], grad[i]);
        // Fixed moments give nothing back, even to an infinite input.
        let through_variance = if slopes[i] == T::ZERO { T::ZERO } else { deviation * slopes[i] };
        *result = grad * scales[i] + (bases[i] + through_variance);
    }
}
