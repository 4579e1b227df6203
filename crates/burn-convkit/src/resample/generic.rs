//! Average pools and resizing on the generic path.

use burn::prelude::*;
use convkit_geometry::resample::adaptive_average;

use super::functions::resample;
use super::options::{AvgPoolOptions, ResizeOptions};
use crate::backend::Runner;
use crate::operands::or_panic;

/// As [`ops::avg_pool`](crate::ops::avg_pool).
#[track_caller]
pub fn avg_pool<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: AvgPoolOptions<N>,
) -> Tensor<B, D> {
    let geometry = or_panic(options.geometry(&input.dims()));
    resample(&Runner::generic(), "avg_pool", geometry, input)
}

/// As [`ops::adaptive_avg_pool`](crate::ops::adaptive_avg_pool).
#[track_caller]
pub fn adaptive_avg_pool<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    size: [usize; N],
) -> Tensor<B, D> {
    let geometry = or_panic(adaptive_average(&size, &input.dims()));
    resample(&Runner::generic(), "adaptive_avg_pool", geometry, input)
}

/// As [`ops::resize`](crate::ops::resize).
#[track_caller]
pub fn resize<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: ResizeOptions<N>,
) -> Tensor<B, D> {
    let geometry = or_panic(options.geometry(&input.dims()));
    resample(&Runner::generic(), "resize", geometry, input)
}
