//! Normalisations as functions.

use burn::prelude::*;

pub use super::normalise::Moments;
use super::normalise::{Kind, Normaliser};
use super::options::NormOptions;
use crate::backend::{ConvkitBackend, Runner};

/// `activation((x - mean) / sqrt(variance + epsilon) * gamma + beta)`, with a mean and a variance
/// for each of `groups` runs of channels in each batch item.
///
/// # Shapes
///
/// - `input` and result: `[batch, channels, ..]`
/// - `gamma`, `beta`: `[channels]`
///
/// # Panics
///
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
#[track_caller]
pub fn group_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    groups: usize,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::Group(groups), gamma, beta, options)
        .by_own_moments(&Runner::kernels(), input, None)
        .0
}

/// As [`group_norm`], with a mean and a variance for each channel over the whole batch. Returns
/// those too, in f32 for a half type. Sparse features are `[sites, channels]`.
#[track_caller]
pub fn batch_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> (Tensor<B, D>, Moments<B>) {
    Normaliser::new(Kind::Batch, gamma, beta, options).by_own_moments(
        &Runner::kernels(),
        input,
        None,
    )
}

/// As [`batch_norm`], with given `moments` of any float type: for inference, or a frozen layer.
#[track_caller]
pub fn batch_norm_fixed<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    moments: Moments<B>,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::FixedBatch, gamma, beta, options).by_given_moments(
        &Runner::kernels(),
        input,
        None,
        moments,
    )
}

/// As [`group_norm`], with a mean and a variance for each channel of each batch item.
#[track_caller]
pub fn instance_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::Instance, gamma, beta, options)
        .by_own_moments(&Runner::kernels(), input, None)
        .0
}

/// As [`group_norm`], with a mean and a variance for each position of each batch item. That is a
/// layer norm over the channels, as ConvNeXt has, with no change of layout.
#[track_caller]
pub fn channel_norm<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    options: NormOptions,
) -> Tensor<B, D> {
    Normaliser::new(Kind::Channel, gamma, beta, options)
        .by_own_moments(&Runner::kernels(), input, None)
        .0
}
