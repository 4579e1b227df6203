//! Activations and their derivatives.

use std::f64::consts::{FRAC_1_SQRT_2, TAU};

use burn::prelude::*;
use convkit_geometry::activation::{
    Activate, Activation, ActivationGrad, ActivationGradInputs, Function,
};
use convkit_geometry::operator::{Input, Output};

use super::kernel::{Floats, Kernel};

impl Kernel for Activate {
    fn compute<B: Backend>(&self, Input { input }: Input<Floats<B>>) -> Output<Floats<B>> {
        Output { output: activate(self.activation, input) }
    }
}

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
        Function::Relu6 => relu6(x),
        Function::Gelu => x.clone() * normal_share(x),
        Function::HardSwish => x.clone() * (relu6(x + 3.0) * (1.0 / 6.0)),
        Function::Sigmoid => sigmoid(x),
        Function::Tanh => x.tanh(),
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
        Function::Relu6 => grad
            .mask_fill(x.clone().lower_equal_elem(0.0), 0.0)
            .mask_fill(x.greater_equal_elem(6.0), 0.0),
        Function::Gelu => {
            let density = (x.clone().square() * -0.5).exp() * TAU.sqrt().recip();
            grad * (normal_share(x.clone()) + x * density)
        }
        Function::HardSwish => {
            let between = x.clone() * (1.0 / 3.0) + 0.5;
            let slope = between.mask_fill(x.clone().greater_equal_elem(3.0), 1.0);
            (grad * slope).mask_fill(x.lower_equal_elem(-3.0), 0.0)
        }
        Function::Sigmoid => {
            let gate = sigmoid(x);
            grad * gate.clone() * (-gate + 1.0)
        }
        Function::Tanh => grad * (-x.tanh().square() + 1.0),
    }
}

/// Burn's own `clamp` passes a gradient at both ends, and PyTorch's ReLU6 at neither.
fn relu6<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    let is_low = x.clone().lower_equal_elem(0.0);
    let is_high = x.clone().greater_equal_elem(6.0);
    x.mask_fill(is_low, 0.0).mask_fill(is_high, 6.0)
}

/// The standard normal distribution's share below `x`.
fn normal_share<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    (x * FRAC_1_SQRT_2).erf() * 0.5 + 0.5
}

/// Burn's own sigmoid is only as accurate as f32 on NdArray.
pub(super) fn sigmoid<B: Backend, const D: usize>(x: Tensor<B, D>) -> Tensor<B, D> {
    (x * 0.5).tanh() * 0.5 + 0.5
}
