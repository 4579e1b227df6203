//! Unfold and fold as functions.

use burn::prelude::*;
use convkit_geometry::Op;
use convkit_geometry::columns::ColumnsRequest;

use super::options::{FoldOptions, FoldRequest, UnfoldOptions};
use crate::ConvkitBackend;
use crate::call::Call;
use crate::flat::flatten;
use crate::operands::{or_panic, primitive, tensor};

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
    tensor(unfold_call(input, &options.request()).run())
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
    tensor(fold_call(input, &options.request(), D).run())
}

#[track_caller]
pub(crate) fn unfold_call<B: Backend, const D: usize>(
    image: Tensor<B, D>,
    request: &ColumnsRequest,
) -> Call<B> {
    Call::new("unfold", Op::Unfold(or_panic(request.unfold(&image.dims()))), primitive(image), [])
}

#[track_caller]
pub(crate) fn fold_call<B: Backend, const C: usize>(
    columns: Tensor<B, C>,
    request: &FoldRequest,
    image_rank: usize,
) -> Call<B> {
    let geometry = or_panic(request.columns.fold(&columns.dims(), &request.size, image_rank));
    // So that the gradient, which has three axes, gets the caller's again.
    let columns = if C == 3 {
        primitive(columns)
    } else {
        B::float_reshape(primitive(flatten(columns)), geometry.columns_shape().into())
    };
    Call::new("fold", Op::Fold(geometry.with_average(request.average)), columns, [])
}
