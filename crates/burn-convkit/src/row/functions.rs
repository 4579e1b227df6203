//! Row convolution as a function.

use burn::prelude::*;
use convkit_geometry::Op;

use super::options::RowConvOptions;
use crate::ConvkitBackend;
use crate::call::Call;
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
    tensor(call(input, weight, bias, &options).run())
}

#[track_caller]
pub(super) fn call<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: &RowConvOptions,
) -> Call<B> {
    let shape = weight.dims();
    let entries = bias.as_ref().map(|bias| bias.dims()[0]);
    let geometry = or_panic(options.request(shape[2]).geometry(&input.dims(), shape, entries));
    let parameters = [("weight", Some(primitive(weight))), ("bias", bias.map(primitive))];
    Call::new("row_conv", Op::Row(geometry), primitive(input), parameters)
}
