//! Normalisations on the generic path.

use burn::prelude::*;
use convkit_geometry::norm::Sets;

use super::functions::{Moments, by_given_moments, by_own_moments};
use super::options::NormOptions;
use crate::backend::Runner;

/// As [`ops::group_norm`](crate::ops::group_norm).
#[track_caller]
pub fn group_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    groups: usize,
    options: NormOptions,
) -> Tensor<B, D> {
    let sets = Sets::Groups(groups);
    by_own_moments(&Runner::generic(), input, gamma, beta, sets, options).0
}

/// As [`ops::batch_norm`](crate::ops::batch_norm).
#[track_caller]
pub fn batch_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> (Tensor<B, D>, Moments<B>) {
    by_own_moments(&Runner::generic(), input, gamma, beta, Sets::Channels, options)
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
    by_given_moments(&Runner::generic(), input, gamma, beta, moments, options)
}
