//! The dense pools on the generic path.

use burn::prelude::*;

use super::functions::largest;
use super::options::MaxPoolOptions;
use crate::backend::Runner;

/// As [`ops::max_pool`](crate::ops::max_pool).
#[track_caller]
pub fn max_pool<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: MaxPoolOptions<N>,
) -> Tensor<B, D> {
    largest(&Runner::generic(), input, &options.request())
}
