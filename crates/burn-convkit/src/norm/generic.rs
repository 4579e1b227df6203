//! Normalisations on the generic path.

use burn::prelude::*;

use super::normalise::{Kind, Moments, Normaliser};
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
    Normaliser::new(Kind::Group(groups), gamma, beta, options)
        .by_own_moments(&Runner::generic(), input, None)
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
    Normaliser::new(Kind::Batch, gamma, beta, options).by_own_moments(
        &Runner::generic(),
        input,
        None,
    )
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
    Normaliser::new(Kind::FixedBatch, gamma, beta, options).by_given_moments(
        &Runner::generic(),
        input,
        None,
        moments,
    )
}

/// As [`ops::instance_norm`](crate::ops::instance_norm).
#[track_caller]
pub fn instance_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::Instance, gamma, beta, options)
        .by_own_moments(&Runner::generic(), input, None)
        .0
}

/// As [`ops::channel_norm`](crate::ops::channel_norm).
#[track_caller]
pub fn channel_norm<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::Channel, gamma, beta, options)
        .by_own_moments(&Runner::generic(), input, None)
        .0
}
