//! Convolutions as functions.

use burn::prelude::*;

use super::convolve::convolve;
use super::options::{ConvOptions, ConvTransposeOptions};
use crate::backend::{ConvkitBackend, Runner};
use crate::then::Then;

/// 1D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, length]`, or without `batch`
/// - `weight`: `[channels_out, channels_in / groups, kernel_size]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvOptions::output_shape`]
///
/// # Panics
///
/// If the shapes and options do not fit together, a forced algorithm cannot do them, the tensors
/// differ in type or device, or a tensor is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::ops::{ConvOptions, conv1d};
///
/// let device = Default::default();
/// let signal = Tensor::<Flex, 3>::from_floats([[[1., 2., 4., 8.]]], &device);
/// let difference = Tensor::from_floats([[[-1., 1.]]], &device);
/// let steps = conv1d(signal, difference, None, ConvOptions::new());
/// assert_eq!(steps.into_data().to_vec::<f32>().unwrap(), [1., 2., 4.]);
/// ```
#[track_caller]
pub fn conv1d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<1>>,
) -> Tensor<B, D> {
    conv_fused(input, weight, bias, options, Then::new())
}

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
/// If the shapes and options do not fit together, a forced algorithm cannot do them, the tensors
/// differ in type or device, or a tensor is too large for the device.
#[track_caller]
pub fn conv2d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 4>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<2>>,
) -> Tensor<B, D> {
    conv_fused(input, weight, bias, options, Then::new())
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
    conv_fused(input, weight, bias, options, Then::new())
}

/// `activation(norm(conv + bias) + residual)` over `N` spatial axes, from 1 to 3. See [`Then`].
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, spatial..]`, or without `batch`
/// - `weight`: `[channels_out, channels_in / groups, kernel_size..]`
/// - `bias`: `[channels_out]`
/// - the residual of `then`, and the result: see [`ConvOptions::output_shape`]
///
/// # Panics
///
/// As [`conv3d`], or if the norm or the residual does not fit the result.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::Activation;
/// use burn_convkit::ops::{ConvOptions, Then, conv_fused};
///
/// let device = Default::default();
/// let x = Tensor::<Flex, 3>::from_floats([[[-1., 2., 3.]]], &device);
/// let doubling = Tensor::<Flex, 3>::from_floats([[[2.]]], &device);
/// let then = Then::new().add(x.clone()).activate(Activation::Relu);
/// let y = conv_fused(x, doubling, None, ConvOptions::<1>::new(), then);
/// assert_eq!(y.into_data().to_vec::<f32>().unwrap(), [0., 6., 9.]);
/// ```
#[track_caller]
pub fn conv_fused<B: ConvkitBackend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<N>>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(&Runner::kernels(), &options.into().request(), input, weight, bias, then, None)
}

/// Transposed 1D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, length]`, or without `batch`
/// - `weight`: `[channels_in, channels_out / groups, kernel_size]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvTransposeOptions::output_shape`]
///
/// # Panics
///
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::ops::{ConvTransposeOptions, conv_transpose1d};
///
/// let device = Default::default();
/// let signal = Tensor::<Flex, 3>::from_floats([[[1., 2.]]], &device);
/// let options = ConvTransposeOptions::new().with_stride([2]);
/// let doubled = conv_transpose1d(signal, Tensor::ones([1, 1, 2], &device), None, options);
/// assert_eq!(doubled.into_data().to_vec::<f32>().unwrap(), [1., 1., 2., 2.]);
/// ```
#[track_caller]
pub fn conv_transpose1d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<1>>,
) -> Tensor<B, D> {
    conv_transpose_fused(input, weight, bias, options, Then::new())
}

/// Transposed 2D convolution, with PyTorch's layout and meaning.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, height, width]`, or without `batch`
/// - `weight`: `[channels_in, channels_out / groups, kernel_height, kernel_width]`
/// - `bias`: `[channels_out]`
/// - result: see [`ConvTransposeOptions::output_shape`]
///
/// # Panics
///
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::ops::{ConvTransposeOptions, conv_transpose2d};
///
/// let device = Default::default();
/// let features = Tensor::<Flex, 4>::ones([1, 8, 3, 5], &device);
/// let options = ConvTransposeOptions::new().with_stride([2, 2]);
/// let finer = conv_transpose2d(features, Tensor::ones([8, 4, 2, 2], &device), None, options);
/// assert_eq!(finer.dims(), [1, 4, 6, 10]);
/// ```
#[track_caller]
pub fn conv_transpose2d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 4>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<2>>,
) -> Tensor<B, D> {
    conv_transpose_fused(input, weight, bias, options, Then::new())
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
/// If the shapes and options do not fit together, the tensors differ in type or device, or a tensor
/// is too large for the device.
#[track_caller]
pub fn conv_transpose3d<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 5>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<3>>,
) -> Tensor<B, D> {
    conv_transpose_fused(input, weight, bias, options, Then::new())
}

/// `activation(norm(conv_transpose + bias) + residual)` over `N` spatial axes, from 1 to 3.
///
/// # Shapes
///
/// - `input`: `[batch, channels_in, spatial..]`, or without `batch`
/// - `weight`: `[channels_in, channels_out / groups, kernel_size..]`
/// - `bias`: `[channels_out]`
/// - the residual of `then`, and the result: see [`ConvTransposeOptions::output_shape`]
///
/// # Panics
///
/// As [`conv_transpose3d`], or if the norm or the residual does not fit the result.
#[track_caller]
pub fn conv_transpose_fused<B: ConvkitBackend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<N>>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(&Runner::kernels(), &options.into().request(), input, weight, bias, then, None)
}
