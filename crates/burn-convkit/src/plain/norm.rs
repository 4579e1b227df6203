//! Normalisation, on `[batch, channels, positions]`.

use burn::prelude::*;
use convkit_geometry::norm::{
    MeanAndVariance, Moments, Norm, NormByOwnMoments, NormGeometry, NormGrad, NormGradInputs,
    NormGrads, NormInputs, OutputAndMoments, OwnMomentsInputs, Sets,
};
use convkit_geometry::operator::{Input, Output};

use super::activation::{activate, argument_grad};
use super::kernel::{Floats, Kernel};
use super::long_sums::{channel_sums, sum_middle};
use crate::tensors::{flatten, reshape};

impl Kernel for Moments {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> MeanAndVariance<Floats<B>> {
        let geometry = &self.geometry;
        let input = input.reshape(geometry.layout());
        let deviations = |mean: &Floats<B>| input.clone() - spread(geometry, mean.clone());
        // The second step removes the first one's rounding, which a small variance would magnify.
        let rough = set_means(geometry, input.clone().detach());
        let mean = rough.clone() + set_means(geometry, deviations(&rough));
        let variance = set_means(geometry, deviations(&mean).square());
        MeanAndVariance { mean, variance }
    }
}

impl Kernel for Norm {
    fn compute<B: Backend>(&self, inputs: NormInputs<Floats<B>>) -> Output<Floats<B>> {
        let mut argument = normalise(&self.geometry, inputs.clone());
        if let Some(residual) = inputs.residual {
            argument = argument + residual;
        }
        Output { output: activate(self.geometry.activation(), argument) }
    }
}

impl Kernel for NormByOwnMoments {
    fn compute<B: Backend>(
        &self,
        inputs: OwnMomentsInputs<Floats<B>>,
    ) -> OutputAndMoments<Floats<B>> {
        let MeanAndVariance { mean, variance } =
            self.moments().compute::<B>(Input { input: inputs.input.clone() });
        let Output { output } =
            self.norm.compute::<B>(inputs.with_moments(mean.clone(), variance.clone()));
        OutputAndMoments { output, mean, variance }
    }
}

impl Kernel for NormGrad {
    fn compute<B: Backend>(&self, inputs: NormGradInputs<Floats<B>>) -> NormGrads<Floats<B>> {
        let Self { geometry, wanted } = self;
        let (inputs, grad) = inputs.split();
        let steps = Steps::new(geometry, inputs);
        let grad = grad.reshape(geometry.layout());
        let grad = argument_grad(geometry.activation(), steps.normalised.clone(), grad);
        NormGrads {
            input: wanted.input.then(|| flatten(steps.input_grad(geometry, grad.clone()))),
            gamma: wanted.parameters.then(|| channel_sums(grad.clone() * steps.standardised)),
            beta: wanted.parameters.then(|| channel_sums(grad)),
        }
    }
}

/// The result before any residual and activation.
pub(super) fn normalise<B: Backend>(
    geometry: &NormGeometry,
    inputs: NormInputs<Floats<B>>,
) -> Floats<B> {
    flatten(Steps::new(geometry, inputs).normalised)
}

/// The forward pass up to the residual.
struct Steps<B: Backend> {
    /// `1 / sqrt(variance + epsilon)`.
    factor: Tensor<B, 3>,
    gamma: Tensor<B, 3>,
    /// `(input - mean) * factor`.
    standardised: Tensor<B, 3>,
    /// `standardised * gamma + beta`.
    normalised: Tensor<B, 3>,
}

impl<B: Backend> Steps<B> {
    fn new(geometry: &NormGeometry, inputs: NormInputs<Floats<B>>) -> Self {
        let layout @ [_, channels, _] = geometry.layout();
        let gamma = inputs.gamma.reshape([1, channels, 1]);
        let beta = inputs.beta.reshape([1, channels, 1]);
        let mean = spread(geometry, inputs.mean);
        let variance = spread(geometry, inputs.variance);
        // Where the squares overflowed, a factor of 0 would pass for a set of equal values.
        let overflowed = variance.clone().is_inf();
        let factor =
            (variance + geometry.epsilon()).powf_scalar(-0.5).mask_fill(overflowed, f64::NAN);
        let standardised = (inputs.input.reshape(layout) - mean) * factor.clone();
        let normalised = standardised.clone() * gamma.clone() + beta;
        Self { factor, gamma, standardised, normalised }
    }

    /// The input's gradient, given the `grad` of the normalised values.
    fn input_grad(&self, geometry: &NormGeometry, grad: Tensor<B, 3>) -> Tensor<B, 3> {
        let direct = grad * self.gamma.clone();
        if geometry.sets() == Sets::Fixed {
            return self.factor.clone() * direct;
        }
        let mean = |terms| spread(geometry, set_means(geometry, terms));
        let through_mean = mean(direct.clone());
        let through_variance =
            self.standardised.clone() * mean(direct.clone() * self.standardised.clone());
        self.factor.clone() * (direct - through_mean - through_variance)
    }
}

fn set_means<B: Backend>(geometry: &NormGeometry, values: Tensor<B, 3>) -> Tensor<B, 1> {
    let sums = match geometry.sets() {
        Sets::Groups(_) => {
            flatten(sum_middle(reshape(values, [geometry.set_count(), geometry.set_len(), 1])))
        }
        Sets::Channels | Sets::Fixed => channel_sums(values),
        Sets::Positions => flatten(sum_middle(values)),
    };
    sums * (1.0 / geometry.set_len() as f64)
}

/// Each set's value, in a shape that broadcasts over the set.
fn spread<B: Backend>(geometry: &NormGeometry, values: Tensor<B, 1>) -> Tensor<B, 3> {
    let [batch, channels, positions] = geometry.layout();
    match geometry.sets() {
        Sets::Groups(groups) => reshape(
            values.reshape([batch * groups, 1]).expand([batch * groups, channels / groups]),
            [batch, channels, 1],
        ),
        Sets::Channels | Sets::Fixed => values.reshape([1, channels, 1]),
        Sets::Positions => values.reshape([batch, 1, positions]),
    }
}
