//! Sparse convolution: one matrix product for each tap.

use burn::prelude::*;
use convkit_geometry::operator::{InputAndGrad, Output};
use convkit_geometry::sparse::{SparseConv, SparseConvInputs, SparseGeometry, SparseWeightGrad};

use super::pairs::{Pairs, add_at, chunks, rows, select};
use crate::empty::zeros_from;
use crate::operands::{primitive, tensor};
use crate::plain::kernel::{Floats, Kernel};
use crate::plain::long_sums::{Scatter, matmul, sum_all};
use crate::tensors::{flatten, zeros};

impl Kernel for SparseConv {
    fn compute<B: Backend>(&self, inputs: SparseConvInputs<Floats<B>>) -> Output<Floats<B>> {
        let SparseConvInputs { input, weight, bias } = inputs;
        let [result_rows, channels, _] = self.geometry.result_spec(self.pass()).by_channel();
        let shape = [result_rows, channels];
        let mut sums = if self.geometry.map.pair_count() == 0 {
            let dtype = input.dtype();
            tensor(zeros_from::<B>(&[input, weight].map(primitive), shape.into(), dtype))
        } else {
            convolve(self, shape, input, weight)
        };
        if let Some(bias) = bias {
            sums = sums + bias.unsqueeze();
        }
        Output { output: flatten(sums) }
    }
}

impl Kernel for SparseWeightGrad {
    fn compute<B: Backend>(&self, inputs: InputAndGrad<Floats<B>>) -> Output<Floats<B>> {
        let map = &self.geometry.map;
        let features = rows(inputs.input, self.geometry.inputs);
        let grad = rows(inputs.grad, self.geometry.outputs);
        let lists = map.links().by_tap(0..map.output_rows());
        let taps = (0..map.tap_count()).map(|tap| tap_grad(&features, &grad, lists.of(tap)));
        Output { output: flatten(Tensor::cat(taps.collect(), 0)) }
    }
}

/// The result, of this `shape`, without the bias.
fn convolve<B: Backend>(
    operator: &SparseConv,
    shape: [usize; 2],
    input: Floats<B>,
    weight: Floats<B>,
) -> Tensor<B, 2> {
    let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
    let features = rows(input, if operator.transposed { outputs } else { inputs });
    let matrices = rows(weight, outputs);
    let lists = map.links().by_tap(0..map.output_rows());
    let mut sums = Scatter::new(shape, &features);
    for tap in 0..map.tap_count() {
        let (input_rows, output_rows) = lists.of(tap);
        let pairs =
            if operator.transposed { (output_rows, input_rows) } else { (input_rows, output_rows) };
        for (sources, results) in chunks(pairs) {
            let matrix = matrices.clone().narrow(0, tap * inputs, inputs);
            let matrix = if operator.transposed { matrix.transpose() } else { matrix };
            sums = add_at(sums, results, matmul(select(&features, sources), matrix));
        }
    }
    sums.total()
}

/// The gradient of one tap's matrix.
fn tap_grad<B: Backend>(
    features: &Tensor<B, 2>,
    grad: &Tensor<B, 2>,
    pairs: Pairs,
) -> Tensor<B, 2> {
    let blank = zeros([features.dims()[1], grad.dims()[1]], grad);
    let product = |(sources, results): Pairs| {
        matmul(select(features, sources).transpose(), select(grad, results))
    };
    sum_all(chunks(pairs).map(product).chain([blank]))
}
