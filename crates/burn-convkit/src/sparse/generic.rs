//! The sparse operators on the generic path.

use burn::prelude::*;
use convkit_geometry::sparse::SparseError;

use super::functions::{PoolMode, convolve, pool_with};
use super::kernel_map::KernelMap;
use crate::backend::Runner;

/// As [`ops::sparse_conv`](crate::ops::sparse_conv).
#[track_caller]
pub fn sparse_conv<B: Backend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Result<Tensor<B, 2>, SparseError> {
    convolve(&Runner::generic(), features, &map.map, weight, bias)
}

/// As [`ops::sparse_pool`](crate::ops::sparse_pool).
pub fn sparse_pool<B: Backend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    pool_with(&Runner::generic(), features, &map.map, mode)
}
