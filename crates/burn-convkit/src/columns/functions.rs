//! Unfold and fold as functions.

use burn::prelude::*;
use convkit_geometry::columns::{ColumnsRequest, Fold, Unfold};
use convkit_geometry::operator::Input;

use super::options::{FoldOptions, FoldRequest, UnfoldOptions};
use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};
use crate::tensors::flatten;

/// Copies each window of an image into a column (im2col), in PyTorch's layout.
///
/// # Shapes
///
/// - `input`: `[batch, channels, ..]`, with `N` spatial axes
/// - result: `[batch, channels * taps, windows]`, with the last axis fastest in taps and windows
///
/// # Panics
///
/// If the shape and the options do not fit together, or a tensor is too large for the device.
#[track_caller]
pub fn unfold<B: ConvkitBackend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: UnfoldOptions<N>,
) -> Tensor<B, 3> {
    to_columns(&Runner::kernels(), input, &options.request())
}

/// Adds each column into its window of an image (col2im). It is the adjoint of [`unfold`].
///
/// # Shapes
///
/// - `input`: `[batch, channels * taps, windows]`, or with an axis for each factor, as libnd4j has
///   it: `[batch, channels, kernel_height, kernel_width, windows_down, windows_across]`
/// - result: `[batch, channels, ..]`, with `N` spatial axes of the options' size
///
/// # Panics
///
/// As [`unfold`].
#[track_caller]
pub fn fold<B: ConvkitBackend, const C: usize, const D: usize, const N: usize>(
    input: Tensor<B, C>,
    options: FoldOptions<N>,
) -> Tensor<B, D> {
    to_image(&Runner::kernels(), input, &options.request())
}

#[track_caller]
pub(crate) fn to_columns<B: Backend, const D: usize>(
    runner: &Runner<B>,
    image: Tensor<B, D>,
    request: &ColumnsRequest,
) -> Tensor<B, 3> {
    let geometry = or_panic(request.unfold(&image.dims()));
    tensor(call(runner, "unfold", Unfold { geometry }, Input { input: primitive(image) }).output)
}

#[track_caller]
pub(crate) fn to_image<B: Backend, const C: usize, const D: usize>(
    runner: &Runner<B>,
    columns: Tensor<B, C>,
    request: &FoldRequest,
) -> Tensor<B, D> {
    let geometry = or_panic(request.columns.fold(&columns.dims(), &request.size, D));
    // The operator's gradient has three axes, and Burn's reshape gives it the caller's again.
    let input = if C == 3 {
        primitive(columns)
    } else {
        B::float_reshape(primitive(flatten(columns)), geometry.columns_shape().into())
    };
    let operator = Fold { geometry: geometry.with_average(request.average) };
    tensor(call(runner, "fold", operator, Input { input }).output)
}
