//! Unfold and fold on the generic path.

use burn::prelude::*;

use super::functions::{to_columns, to_image};
use super::options::{FoldOptions, UnfoldOptions};
use crate::backend::Runner;

/// As [`ops::unfold`](crate::ops::unfold).
#[track_caller]
pub fn unfold<B: Backend, const D: usize, const N: usize>(
    input: Tensor<B, D>,
    options: UnfoldOptions<N>,
) -> Tensor<B, 3> {
    to_columns(&Runner::generic(), input, &options.request())
}

/// As [`ops::fold`](crate::ops::fold).
#[track_caller]
pub fn fold<B: Backend, const C: usize, const D: usize, const N: usize>(
    input: Tensor<B, C>,
    options: FoldOptions<N>,
) -> Tensor<B, D> {
    to_image(&Runner::generic(), input, &options.request())
}
