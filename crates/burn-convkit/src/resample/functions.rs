//! Average pools and resizing as functions.

use burn::prelude::*;
use convkit_geometry::operator::Input;
use convkit_geometry::resample::{Resample, ResampleGeometry, adaptive_average};

use super::options::{AvgPoolOptions, ResizeOptions};
use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};

/// The mean of each window, in each channel. A window that holds only padding gives 0.
///
/// # Shapes
///
/// - `input`: `[batch, channels, ..]`, with `N` spatial axes
/// - result: `[batch, channels, ..]`, as [`AvgPoolOptions::output_shape`] gives it
///
/// # Panics
///
/// If the shape and the options do not fit together, or a tensor is too large for the device.
#[track_caller]
pub fn avg_pool<B: ConvkitBackend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: AvgPoolOptions<N>,
) -> Tensor<B, D> {
    let geometry = or_panic(options.geometry(&input.dims()));
    resample(&Runner::kernels(), "avg_pool", geometry, input)
}

/// Cuts each spatial axis into `size` windows, and takes the mean of each. A size of ones is the
/// global average pool.
///
/// From `n` entries to `m`, window `i` runs from `i * n / m`, rounded down, to `(i + 1) * n / m`,
/// rounded up.
///
/// # Shapes
///
/// - `input`: `[batch, channels, ..]`, with `N` spatial axes
/// - result: `[batch, channels, size..]`
///
/// # Panics
///
/// If the shape and the options do not fit together, or a tensor is too large for the device.
#[track_caller]
pub fn adaptive_avg_pool<B: ConvkitBackend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    size: [usize; N],
) -> Tensor<B, D> {
    let geometry = or_panic(adaptive_average(&size, &input.dims()));
    resample(&Runner::kernels(), "adaptive_avg_pool", geometry, input)
}

/// Resizes the spatial axes, as PyTorch's `interpolate` does. The gradient has the same bits on every
/// run, on a GPU too.
///
/// # Shapes
///
/// - `input`: `[batch, channels, ..]`, with `N` spatial axes
/// - result: `[batch, channels, ..]`, as [`ResizeOptions::output_shape`] gives it
///
/// # Panics
///
/// If the shape and the options do not fit together, or a tensor is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::ops::{InterpolateMode, ResizeOptions, resize};
///
/// let line = Tensor::<Flex, 3>::from_floats([[[0., 4.]]], &Default::default());
/// let doubled = resize(line, ResizeOptions::by_scale([2.0]).with_mode(InterpolateMode::Linear));
/// assert_eq!(doubled.into_data().to_vec::<f32>().unwrap(), [0., 1., 3., 4.]);
/// ```
#[track_caller]
pub fn resize<B: ConvkitBackend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: ResizeOptions<N>,
) -> Tensor<B, D> {
    let geometry = or_panic(options.geometry(&input.dims()));
    resample(&Runner::kernels(), "resize", geometry, input)
}

#[track_caller]
pub(crate) fn resample<B: Backend, const D: usize>(
    runner: &Runner<B>,
    name: &str,
    geometry: ResampleGeometry,
    input: Tensor<B, D>,
) -> Tensor<B, D> {
    let operator = Resample { geometry, transposed: false };
    tensor(call(runner, name, operator, Input { input: primitive(input) }).output)
}
