//! Dense convolution: unfold and multiply, directly or by Winograd's algorithm.

mod gemm;
mod winograd;

use burn::prelude::*;
use convkit_geometry::conv::{Conv, ConvGeometry, ConvInputs, ConvOutputs, ConvWeightGrad};
use convkit_geometry::norm::NormInputs;
use convkit_geometry::operator::{InputAndGrad, Output};

use super::activation::activate;
use super::kernel::{Floats, Kernel};
use super::norm::normalise;
use crate::tensors::flatten;

impl Kernel for Conv {
    fn name(&self) -> &'static str {
        algorithm_name(&self.geometry)
    }

    fn compute<B: Backend>(&self, inputs: ConvInputs<Floats<B>>) -> ConvOutputs<Floats<B>> {
        let norm_operands = inputs.norm().map(|operands| operands.map(Clone::clone));
        let ConvInputs { input, weight, bias, residual, .. } = inputs;
        let geometry = &self.geometry;
        let mut sums = match geometry.winograd() {
            Some(tiles) => winograd::convolve(geometry, tiles, self.pass(), input, weight),
            None if self.transposed => gemm::input_grad(geometry, input, weight),
            None => gemm::forward(geometry, input, weight),
        };
        if let Some(bias) = bias {
            let layout @ [_, channels, _] = geometry.result_layout(self.pass());
            sums = flatten(sums.reshape(layout) + bias.reshape([1, channels, 1]));
        }
        if let Some((norm, [gamma, beta, mean, variance])) = self.norm().zip(norm_operands) {
            let inputs = NormInputs { input: sums, gamma, beta, mean, variance, residual: None };
            sums = normalise(&norm, inputs);
        }
        if let Some(residual) = residual {
            sums = sums + residual;
        }
        ConvOutputs {
            argument: self.epilogue.keeps_argument.then(|| sums.clone()),
            output: activate(self.epilogue.activation, sums),
        }
    }
}

impl Kernel for ConvWeightGrad {
    fn name(&self) -> &'static str {
        algorithm_name(&self.geometry)
    }

    fn compute<B: Backend>(&self, inputs: InputAndGrad<Floats<B>>) -> Output<Floats<B>> {
        let InputAndGrad { input, grad } = inputs;
        let output = match self.geometry.winograd() {
            Some(tiles) => winograd::weight_grad(&self.geometry, tiles, input, grad),
            None => gemm::weight_grad(&self.geometry, input, grad),
        };
        Output { output }
    }
}

fn algorithm_name(geometry: &ConvGeometry) -> &'static str {
    if geometry.winograd().is_some() { "Winograd" } else { "Gemm" }
}
