//! Activations and their derivatives.

use burn::prelude::*;
use convkit_geometry::activation::{Activation, ActivationGrad, ActivationGradInputs, Function};
use convkit_geometry::operator::Output;

use super::kernel::{Floats, Kernel};

impl Kernel for ActivationGrad {
    fn compute<B: Backend>(&self, inputs: ActivationGradInputs<Floats<B>>) -> Output<Floats<B>> {
        Output { output: argument_grad(self.activation, inputs.argument, inputs.grad) }
    }
}

pub(super) fn activate<B: Backend, const D: usize>(
    activation: Activation,
    x: Tensor<B, D>,
) -> Tensor<B, D> {
    let (function, _) = Function::and_slope(activation);
    match function {
        Function::Identity => x,
        // On either side of 0 these are `x` times their own derivative.
        Function::Relu | Function::LeakyRelu => argument_grad(activation, x.clone(), x),
        Function::Silu => x.clone() * sigmoid(x),
    }
}

/// The gradient of `x`, given the `grad` of its activation.
pub(super) fn argument_grad<B: Backend, const D: usize>(
    activation: Activation,
    x: Tensor<B, D>,
    grad: Tensor<B, D>,
) -> Tensor<B, D> {
    let (function, slope) = Function::and_slope(activation);
    match function {
        Function::Identity => grad,
        Function::Relu => grad.mask_fill(x.lower_equal_elem(0.0), 0.0),
        Function::LeakyRelu => grad.clone().mask_where(x.lower_equal_elem(0.0), grad * slope),
        Function::Silu => {
            let gate = sigmoid(x.clone());
            grad * gate.clone() * (x * (-gate + 1.0) + 1.0)
        }
    }
}

/// Burn's own sigmoid is only as accurate as f32 on NdArray.
fn sigmoid<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    (x * 0.5).tanh() * 0.5 + 0.5
}
