//! Normalisation in plain, differentiable tensor operations, on `[batch, channels, positions]`.

use burn::prelude::*;
use convkit_geometry::Wanted;
use convkit_geometry::norm::{NormGeometry, Sets};

use super::functions::{Moments, Norm};
use super::options::NormOptions;
use crate::flat::{activate, chain, flatten, reshape};
use crate::long_sums::{channel_sums, sum_middle};

/// As [`ops::group_norm`](crate::ops::group_norm).
#[track_caller]
pub fn group_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    groups: usize,
    options: NormOptions,
) -> Tensor<B, D> {
    Norm::new(options.request(Sets::Groups(groups)), input, [gamma, beta], None)
        .finish(|call| Ok(call.generic()))
        .0
}

/// As [`ops::batch_norm`](crate::ops::batch_norm).
#[track_caller]
pub fn batch_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> (Tensor<B, D>, Moments<B>) {
    let (output, moments) = Norm::new(options.request(Sets::Channels), input, [gamma, beta], None)
        .finish(|call| Ok(call.generic()));
    (output, Moments::parted(moments))
}

/// As [`ops::batch_norm_fixed`](crate::ops::batch_norm_fixed).
#[track_caller]
pub fn batch_norm_fixed<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    moments: Moments<B>,
    options: NormOptions,
) -> Tensor<B, D> {
    Norm::new(options.request(Sets::Fixed), input, [gamma, beta], Some(moments))
        .finish(|call| Ok(call.generic()))
        .0
}

pub(crate) fn moments<B: Backend>(geometry: &NormGeometry, input: Tensor<B, 1>) -> Tensor<B, 1> {
    let input = input.reshape(geometry.layout());
    // The second step removes the first one's rounding, which a small variance would magnify.
    let rough = set_means(geometry, input.clone().detach());
    let means = rough.clone() + set_means(geometry, input.clone() - spread(geometry, rough));
    let variances = set_means(geometry, (input - spread(geometry, means.clone())).square());
    Tensor::cat(vec![means, variances], 0)
}

pub(crate) fn forward<B: Backend>(
    geometry: &NormGeometry,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    flatten(activate(geometry.activation(), Steps::new(geometry, operands).normalised))
}

pub(crate) fn backward<B: Backend>(
    geometry: &NormGeometry,
    wanted: Wanted,
    operands: &[Tensor<B, 1>],
) -> Vec<Tensor<B, 1>> {
    let Steps { factor, gamma, standard, normalised } = Steps::new(geometry, operands);
    let grad =
        chain(geometry.activation(), normalised, operands[4].clone().reshape(geometry.layout()));
    let input_grad = wanted.input.then(|| {
        let direct = grad.clone() * gamma;
        let mean = |terms| spread(geometry, set_means(geometry, terms));
        flatten(
            factor
                * match geometry.sets() {
                    Sets::Fixed => direct,
                    _ => {
                        direct.clone()
                            - mean(direct.clone())
                            - standard.clone() * mean(direct * standard.clone())
                    }
                },
        )
    });
    let parameters = wanted
        .parameters
        .then(|| Tensor::cat([grad.clone() * standard, grad].map(channel_sums).into(), 0));
    input_grad.into_iter().chain(parameters).collect()
}

/// The forward pass up to the activation.
struct Steps<B: Backend> {
    factor: Tensor<B, 3>,
    gamma: Tensor<B, 3>,
    standard: Tensor<B, 3>,
    normalised: Tensor<B, 3>,
}

impl<B: Backend> Steps<B> {
    fn new(geometry: &NormGeometry, operands: &[Tensor<B, 1>]) -> Self {
        let layout = geometry.layout();
        let sets = geometry.set_count();
        let [gamma, beta] = [1, 2].map(|index| operands[index].clone().reshape([1, layout[1], 1]));
        let [mean, variance] =
            [0, sets].map(|first| spread(geometry, operands[3].clone().narrow(0, first, sets)));
        // Where the squares overflowed, a factor of 0 would pass for a set of equal values.
        let overflowed = variance.clone().is_inf();
        let factor =
            (variance + geometry.epsilon()).powf_scalar(-0.5).mask_fill(overflowed, f64::NAN);
        let standard = (operands[0].clone().reshape(layout) - mean) * factor.clone();
        Self { normalised: standard.clone() * gamma.clone() + beta, factor, gamma, standard }
    }
}

fn set_means<B: Backend>(geometry: &NormGeometry, values: Tensor<B, 3>) -> Tensor<B, 1> {
    let sums = match geometry.sets() {
        Sets::Groups(_) => {
            flatten(sum_middle(reshape(values, [geometry.set_count(), geometry.set_len(), 1])))
        }
        _ => channel_sums(values),
    };
    sums * (1.0 / geometry.set_len() as f64)
}

/// Each set's value, in a shape that broadcasts over the set.
fn spread<B: Backend>(geometry: &NormGeometry, values: Tensor<B, 1>) -> Tensor<B, 3> {
    let [batch, channels, _] = geometry.layout();
    match geometry.sets() {
        Sets::Groups(groups) => reshape(
            values.reshape([batch * groups, 1]).expand([batch * groups, channels / groups]),
            [batch, channels, 1],
        ),
        _ => values.reshape([1, channels, 1]),
    }
}
