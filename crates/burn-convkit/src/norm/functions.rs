//! Normalisations as functions.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::norm::{self, MeanAndVariance, Norm, NormInputs, Sets};
use convkit_geometry::operator::Input;

use super::options::NormOptions;
use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, require_alike, tensor, wide};
use crate::tensors::cast;

/// The statistics that a batch normalisation uses. No gradient flows through either.
#[derive(Clone, Debug)]
pub struct Moments<B: Backend> {
    /// `[channels]`.
    pub mean: Tensor<B, 1>,
    /// `[channels]`: the mean of the squared deviations.
    pub variance: Tensor<B, 1>,
}

/// `activation((x - mean) / sqrt(variance + epsilon) * gamma + beta)`, with a mean and a variance
/// for each of `groups` runs of channels in each batch item.
///
/// One group for each channel is instance normalisation.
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
    let sets = Sets::Groups(groups);
    by_own_moments(&Runner::kernels(), input, gamma, beta, sets, options).0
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
    by_own_moments(&Runner::kernels(), input, gamma, beta, Sets::Channels, options)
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
    by_given_moments(&Runner::kernels(), input, gamma, beta, moments, options)
}

/// Normalises each of the `sets` by its own moments, and returns those too.
#[track_caller]
pub(crate) fn by_own_moments<B: Backend, const D: usize>(
    runner: &Runner<B>,
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    sets: Sets,
    options: NormOptions,
) -> (Tensor<B, D>, Moments<B>) {
    let request = options.request(sets);
    let name = request.operator();
    let lens = [named_len("gamma", &gamma), named_len("beta", &beta)];
    let geometry = or_panic(request.geometry(&input.dims(), &lens));
    let input = primitive(input);
    let gamma = primitive(gamma);
    let beta = primitive(beta);
    // The second call would find these mistakes only after a kernel has run.
    require_alike::<B>(name, &input, "gamma", &gamma);
    require_alike::<B>(name, &input, "beta", &beta);

    let find_moments = norm::Moments { geometry: geometry.clone() };
    let MeanAndVariance { mean, variance } =
        call(runner, name, find_moments, Input { input: input.clone() });
    let moments = Moments {
        mean: tensor(mean.clone()).detach(),
        variance: tensor(variance.clone()).detach(),
    };
    let inputs = NormInputs { input, gamma, beta, mean, variance };
    (tensor(call(runner, name, Norm { geometry }, inputs).output), moments)
}

/// Normalises each channel by `moments`.
#[track_caller]
pub(crate) fn by_given_moments<B: Backend, const D: usize>(
    runner: &Runner<B>,
    input: Tensor<B, D>,
    gamma: Tensor<B, 1>,
    beta: Tensor<B, 1>,
    Moments { mean, variance }: Moments<B>,
    options: NormOptions,
) -> Tensor<B, D> {
    let request = options.request(Sets::Fixed);
    let lens = [
        named_len("gamma", &gamma),
        named_len("beta", &beta),
        named_len("the mean", &mean),
        named_len("the variance", &variance),
    ];
    let geometry = or_panic(request.geometry(&input.dims(), &lens));
    let input = primitive(input);
    let inputs = NormInputs {
        gamma: primitive(gamma),
        beta: primitive(beta),
        mean: wide_constant(mean, &input),
        variance: wide_constant(variance, &input),
        input,
    };
    tensor(call(runner, request.operator(), Norm { geometry }, inputs).output)
}

fn named_len<B: Backend>(name: &'static str, values: &Tensor<B, 1>) -> (&'static str, usize) {
    (name, values.dims()[0])
}

/// A given moment as the operator takes it: outside the graph, and in the type of `input`'s sums.
fn wide_constant<B: Backend>(moment: Tensor<B, 1>, input: &FloatTensor<B>) -> FloatTensor<B> {
    // `detach` alone leaves a leaf that requires a gradient tracked.
    let constant = moment.detach().set_require_grad(false);
    primitive(cast(constant, wide(input.dtype())))
}
