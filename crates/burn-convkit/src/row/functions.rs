//! Row convolution as a function.

use burn::prelude::*;
use convkit_geometry::row::{Row, RowInputs};

use super::options::RowConvOptions;
use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};

/// Filters each channel along time with its own kernel:
/// `y[t, c] = activation(bias[c] + sum(weight[c, 0, k] * x[t * stride - before + k * dilation, c]))`.
///
/// # Shapes
///
/// - `input`: `[batch, time, channels]` or `[batch, channels, time]`, as the
///   [`RowLayout`](crate::ops::RowLayout) says, or without `batch`
/// - `weight`: `[channels, 1, kernel_size]`
/// - `bias`: `[channels]`
/// - result: see [`RowConvOptions::output_shape`]
///
/// # Panics
///
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
#[track_caller]
pub fn row_conv<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: RowConvOptions,
) -> Tensor<B, D> {
    convolve(&Runner::kernels(), input, weight, bias, &options)
}

#[track_caller]
pub(super) fn convolve<B: Backend, const D: usize>(
    runner: &Runner<B>,
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: &RowConvOptions,
) -> Tensor<B, D> {
    let weight_shape @ [_, _, kernel_size] = weight.dims();
    let bias_len = bias.as_ref().map(|bias| bias.dims()[0]);
    let request = options.request(kernel_size);
    let geometry = or_panic(request.geometry(&input.dims(), weight_shape, bias_len));
    let operator = Row { geometry, bias: bias.is_some() };
    let inputs =
        RowInputs { input: primitive(input), weight: primitive(weight), bias: bias.map(primitive) };
    tensor(call(runner, "row_conv", operator, inputs).output)
}
