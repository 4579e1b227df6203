//! Activations on the generic path.

use burn::prelude::*;
use convkit_geometry::Activation;

use super::functions::{activated, gated};
use crate::backend::Runner;

/// As [`ops::activate`](crate::ops::activate).
#[track_caller]
pub fn activate<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    activation: Activation,
) -> Tensor<B, D> {
    activated(&Runner::generic(), input, activation)
}

/// As [`ops::glu`](crate::ops::glu).
#[track_caller]
pub fn glu<B: Backend, const D: usize>(input: Tensor<B, D>, axis: usize) -> Tensor<B, D> {
    gated(&Runner::generic(), input, axis)
}
