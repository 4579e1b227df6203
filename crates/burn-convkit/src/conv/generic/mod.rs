//! Convolution in plain, differentiable tensor operations: unfold, then matmul.

pub(crate) mod functions;
mod gemm;
mod winograd;

use burn::prelude::*;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::flat::flatten;

pub(crate) fn run<B: Backend>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    let pair = [operands[0].clone(), operands[1].clone()];
    let result = match geometry.winograd() {
        None => gemm::run(geometry, pass, pair),
        Some(tiles) => winograd::run(geometry, tiles, pass, pair),
    };
    let Some(bias) = operands.get(2) else { return result };
    let layout = geometry.result_layout(pass);
    flatten(result.reshape(layout) + bias.clone().reshape([1, layout[1], 1]))
}
