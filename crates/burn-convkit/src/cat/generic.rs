//! Joining tensors on the generic path.

use burn::prelude::*;

use super::functions::joined;
use crate::backend::Runner;

/// As [`ops::cat`](crate::ops::cat).
#[track_caller]
pub fn cat<B: Backend, const D: usize>(parts: Vec<Tensor<B, D>>, axis: usize) -> Tensor<B, D> {
    joined(&Runner::generic(), parts, axis)
}
