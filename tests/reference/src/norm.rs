//! Normalisation by its definition.

use convkit_geometry::norm::{NormGeometry, Sets};

/// The channel and the set of each value.
fn members(geometry: &NormGeometry) -> Vec<(usize, usize)> {
    let [batch, channels, positions] = geometry.layout();
    let member = |at: usize| match geometry.sets() {
        Sets::Groups(groups) => (at / positions % channels, at / (channels / groups * positions)),
        _ => (at / positions % channels, at / positions % channels),
    };
    (0..batch * channels * positions).map(member).collect()
}

fn set_means(geometry: &NormGeometry, value: impl Fn(usize, usize, usize) -> f64) -> Vec<f64> {
    let mut means = vec![0.0; geometry.set_count()];
    for (at, (channel, set)) in members(geometry).into_iter().enumerate() {
        means[set] += value(at, channel, set) / geometry.set_len() as f64;
    }
    means
}

/// The means, then the variances.
pub fn moments(geometry: &NormGeometry, input: &[f64]) -> Vec<f64> {
    let means = set_means(geometry, |at, _, _| input[at]);
    let variances = set_means(geometry, |at, _, set| (input[at] - means[set]).powi(2));
    [means, variances].concat()
}

fn deviation(geometry: &NormGeometry, moments: &[f64], set: usize) -> f64 {
    (moments[geometry.set_count() + set] + geometry.epsilon()).sqrt()
}

fn standardised(geometry: &NormGeometry, input: &[f64], moments: &[f64]) -> Vec<f64> {
    let values = input.iter().zip(members(geometry));
    values.map(|(x, (_, set))| (x - moments[set]) / deviation(geometry, moments, set)).collect()
}

/// The result before the activation.
pub fn linear(geometry: &NormGeometry, [input, gamma, beta, moments]: [&[f64]; 4]) -> Vec<f64> {
    let values = standardised(geometry, input, moments).into_iter().zip(members(geometry));
    values.map(|(x, (channel, _))| x * gamma[channel] + beta[channel]).collect()
}

/// The gradients of [`linear`]: of the input, and of gamma and then beta.
pub fn gradients(
    geometry: &NormGeometry,
    [input, gamma, _, moments]: [&[f64]; 4],
    grad: &[f64],
) -> [Vec<f64>; 2] {
    let standard = standardised(geometry, input, moments);
    let by_mean = set_means(geometry, |at, channel, _| grad[at] * gamma[channel]);
    let by_variance =
        set_means(geometry, |at, channel, _| grad[at] * gamma[channel] * standard[at]);
    let mut input_grad = Vec::new();
    let mut parameters = vec![0.0; 2 * gamma.len()];
    for (at, (channel, set)) in members(geometry).into_iter().enumerate() {
        parameters[channel] += grad[at] * standard[at];
        parameters[gamma.len() + channel] += grad[at];
        let indirect = match geometry.sets() {
            Sets::Fixed => 0.0,
            _ => by_mean[set] + standard[at] * by_variance[set],
        };
        input_grad.push((grad[at] * gamma[channel] - indirect) / deviation(geometry, moments, set));
    }
    [input_grad, parameters]
}
