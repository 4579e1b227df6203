//! Convolutions as functions.

use burn::prelude::*;
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

use super::options::{ConvOptions, ConvTransposeOptions, Request};
use crate::ConvkitBackend;
use crate::call::Call;
use crate::operands::{or_panic, primitive, tensor};

/// 2D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, height, width]`, or without `batch`
/// - `weight`: `[channels_out, channels_in / groups, kernel_height, kernel_width]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvOptions::output_shape`]
///
/// # Panics
///
/// As [`conv3d`].
#[track_caller]
pub fn conv2d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 4>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<2>>,
) -> Tensor<B, D> {
    run(&options.into().request(), input, weight, bias)
}

/// 3D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, depth, height, width]`, or without `batch`
/// - `weight`: `[channels_out, channels_in / groups, kernel_depth, kernel_height, kernel_width]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvOptions::output_shape`]
///
/// # Panics
///
/// If the shapes and options do not fit together, a forced algorithm cannot do them, the tensors
/// differ in type or device, or a tensor is too large for the device.
#[track_caller]
pub fn conv3d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 5>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<3>>,
) -> Tensor<B, D> {
    run(&options.into().request(), input, weight, bias)
}

/// Transposed 3D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, depth, height, width]`, or without `batch`
/// - `weight`: `[channels_in, channels_out / groups, kernel_depth, kernel_height, kernel_width]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvTransposeOptions::output_shape`]
///
/// # Panics
///
/// As [`conv3d`].
#[track_caller]
pub fn conv_transpose3d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 5>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<3>>,
) -> Tensor<B, D> {
    run(&options.into().request(), input, weight, bias)
}

#[track_caller]
fn run<B: ConvkitBackend, const D: usize, const W: usize>(
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
) -> Tensor<B, D> {
    let (geometry, call) = call(request, input, weight, bias);
    let op = Op::Conv(request.algorithm.settle::<B>(geometry), request.shapes.pass());
    tensor(Call { op, ..call }.run())
}

/// With `Algorithm::Auto` still direct.
#[track_caller]
pub(super) fn call<B: Backend, const D: usize, const W: usize>(
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
) -> (ConvGeometry, Call<B>) {
    let geometry = or_panic(request.geometry(
        &input.dims(),
        &weight.dims(),
        bias.as_ref().map(|bias| bias.dims()[0]),
    ));
    let parameters = [("weight", Some(primitive(weight))), ("bias", bias.map(primitive))];
    (
        geometry,
        Call::new(
            request.shapes.operator,
            Op::Conv(geometry, request.shapes.pass()),
            primitive(input),
            parameters,
        ),
    )
}
