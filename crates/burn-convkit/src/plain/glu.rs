//! The gated linear unit, and its gradient.

use burn::prelude::*;
use convkit_geometry::glu::{Glu, GluGrad};
use convkit_geometry::operator::{Input, InputAndGrad, Output};

use super::activation::sigmoid;
use super::kernel::{Floats, Kernel};
use crate::tensors::flatten;

impl Kernel for Glu {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        let [values, gates] = values_and_gates(self, input);
        Output { output: flatten(values * gates) }
    }
}

impl Kernel for GluGrad {
    fn compute<B: Backend>(&self, inputs: InputAndGrad<Floats<B>>) -> Output<Floats<B>> {
        let [values, gates] = values_and_gates(&self.glu, inputs.input);
        let value_grads = inputs.grad.reshape(self.glu.layout()) * gates.clone();
        let gate_grads = value_grads.clone() * values * (-gates + 1.0);
        Output { output: flatten(Tensor::cat(vec![value_grads, gate_grads], 1)) }
    }
}

/// The first half of each row, and the sigmoid of the second.
fn values_and_gates<B: Backend>(glu: &Glu, input: Floats<B>) -> [Tensor<B, 2>; 2] {
    let [rows, len] = glu.layout();
    let input = input.reshape([rows, 2 * len]);
    [input.clone().narrow(1, 0, len), sigmoid(input.narrow(1, len, len))]
}
