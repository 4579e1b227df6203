//! Row convolution on the generic path.

use burn::prelude::*;

use super::functions::convolve;
use super::options::RowConvOptions;
use crate::backend::Runner;

/// As [`ops::row_conv`](crate::ops::row_conv).
#[track_caller]
pub fn row_conv<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: RowConvOptions,
) -> Tensor<B, D> {
    convolve(&Runner::generic(), input, weight, bias, &options)
}
