//! The dense pools as functions.

use burn::prelude::*;
use convkit_geometry::operator::Input;
use convkit_geometry::pool::{MaxPool, PoolRequest};

use super::options::MaxPoolOptions;
use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};

/// The largest entry of each window, in each channel.
///
/// A window that holds a NaN gives NaN, and one that holds only padding gives negative infinity. Of
/// equal entries, the first gets the gradient.
///
/// # Shapes
///
/// - `input`: `[batch, channels, ..]`, with `N` spatial axes
/// - result: `[batch, channels, ..]`, as [`MaxPoolOptions::output_shape`] gives it
///
/// # Panics
///
/// If the shape and the options do not fit together, or a tensor is too large for the device.
#[track_caller]
pub fn max_pool<B: ConvkitBackend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: MaxPoolOptions<N>,
) -> Tensor<B, D> {
    largest(&Runner::kernels(), input, &options.request())
}

#[track_caller]
pub(super) fn largest<B: Backend, const D: usize>(
    runner: &Runner<B>,
    image: Tensor<B, D>,
    request: &PoolRequest,
) -> Tensor<B, D> {
    let geometry = or_panic(request.geometry(&image.dims()));
    let operator = MaxPool { geometry, keeps_indices: false };
    tensor(call(runner, request.operator, operator, Input { input: primitive(image) }).output)
}
