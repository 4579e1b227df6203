//! Normalisation by its definition.

use convkit_geometry::norm::{NormGeometry, Sets};
use convkit_geometry::operator::Named;

use crate::activation;

/// The channel and the set of each value.
fn members(geometry: &NormGeometry) -> Vec<(usize, usize)> {
    let [batch, channels, positions] = geometry.layout();
    let member = |at: usize| match geometry.sets() {
        Sets::Groups(groups) => (at / positions % channels, at / (channels / groups * positions)),
        Sets::Positions => {
            (at / positions % channels, at / (channels * positions) * positions + at % positions)
        }
        Sets::Channels | Sets::Fixed => (at / positions % channels, at / positions % channels),
    };
    (0..batch * channels * positions).map(member).collect()
}

fn set_means(geometry: &NormGeometry, value: impl Fn(usize, usize, usize) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; geometry.set_count()];
    for (at, (channel, set)) in members(geometry).into_iter().enumerate() {
        sums[set] += value(at, channel, set);
    }
    // Dividing last gives equal values their own mean, and so a variance of 0.
    sums.into_iter().map(|sum| sum / geometry.set_len().max(1) as f64).collect()
}

pub fn moments(geometry: &NormGeometry, input: &[f64]) -> Vec<(&'static str, Vec<f64>)> {
    let mean = set_means(geometry, |at, _, _| input[at]);
    let variance = set_means(geometry, |at, _, set| (input[at] - mean[set]).powi(2));
    vec![("mean", mean), ("variance", variance)]
}

/// The standard deviation of each set.
fn deviations(geometry: &NormGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    inputs["variance"].iter().map(|variance| (variance + geometry.epsilon()).sqrt()).collect()
}

fn standardised(geometry: &NormGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let mean = &inputs["mean"];
    let deviations = deviations(geometry, inputs);
    let values = inputs["input"].iter().zip(members(geometry));
    values.map(|(x, (_, set))| (x - mean[set]) / deviations[set]).collect()
}

/// The result before any residual and the activation.
pub fn linear(geometry: &NormGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let gamma = &inputs["gamma"];
    let beta = &inputs["beta"];
    let values = standardised(geometry, inputs).into_iter().zip(members(geometry));
    values.map(|(x, (channel, _))| x * gamma[channel] + beta[channel]).collect()
}

pub fn forward(geometry: &NormGeometry, inputs: &Named<Vec<f64>>) -> Vec<f64> {
    let mut arguments = linear(geometry, inputs);
    if let Some(residual) = inputs.get("residual") {
        arguments.iter_mut().zip(residual).for_each(|(argument, residual)| *argument += residual);
    }
    activation::apply(geometry.activation(), &arguments)
}

pub fn by_own_moments(
    geometry: &NormGeometry,
    inputs: &Named<Vec<f64>>,
) -> Vec<(&'static str, Vec<f64>)> {
    let mut outputs = moments(geometry, &inputs["input"]);
    let inputs = outputs.clone().into_iter().chain(inputs.clone()).collect();
    outputs.push(("output", forward(geometry, &inputs)));
    outputs
}

pub fn gradients(
    geometry: &NormGeometry,
    inputs: &Named<Vec<f64>>,
) -> Vec<(&'static str, Vec<f64>)> {
    let gamma = &inputs["gamma"];
    let grad = activation::chain(geometry.activation(), &linear(geometry, inputs), &inputs["grad"]);
    let standard = standardised(geometry, inputs);
    let deviations = deviations(geometry, inputs);
    let by_mean = set_means(geometry, |at, channel, _| grad[at] * gamma[channel]);
    let by_variance =
        set_means(geometry, |at, channel, _| grad[at] * gamma[channel] * standard[at]);
    let mut input_grad = Vec::new();
    let mut gamma_grad = vec![0.0; gamma.len()];
    let mut beta_grad = vec![0.0; gamma.len()];
    for (at, (channel, set)) in members(geometry).into_iter().enumerate() {
        gamma_grad[channel] += grad[at] * standard[at];
        beta_grad[channel] += grad[at];
        let indirect = match geometry.sets() {
            Sets::Fixed => 0.0,
            _ => by_mean[set] + standard[at] * by_variance[set],
        };
        input_grad.push((grad[at] * gamma[channel] - indirect) / deviations[set]);
    }
    vec![("input", input_grad), ("gamma", gamma_grad), ("beta", beta_grad)]
}
