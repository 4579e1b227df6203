//! Convolutions as functions.

use burn::prelude::*;

use super::call::Call;
use super::options::{ConvOptions, ConvTransposeOptions};
use crate::ConvkitBackend;
use crate::operands::tensor;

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
    tensor(Call::new(&options.into().request(), input, weight, bias).run())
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
    tensor(Call::new(&options.into().request(), input, weight, bias).run())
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
    tensor(Call::new(&options.into().request(), input, weight, bias).run())
}
