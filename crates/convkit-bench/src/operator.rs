//! A dense function as the passes that are timed.

use anyhow::{Context, Result};
use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::Distribution;
use convkit_harness::backward_from;

use crate::timing::{Operator, Pass};

type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;

pub const DENSE_PASSES: &[Pass] = &[Pass::Forward, Pass::Train];

/// Makes an [`Operator`] of [`Tensors`] and a closure over their operands and bias. The closure is
/// compiled twice, with and without `Autodiff`.
macro_rules! operator {
    ($tensors:expr, $function:expr) => {
        $tensors.clone().into_operator($function, $function)
    };
}
pub(crate) use operator;

/// What a function with `N` operands of rank `I` and a result of rank `O` is timed on.
#[derive(Clone)]
pub struct Tensors<B: Backend, const N: usize, const I: usize, const O: usize> {
    operands: [Tensor<B, I>; N],
    bias: Option<Tensor<B, 1>>,
    output_grad: Tensor<B, O>,
}

impl<B: Backend, const N: usize, const I: usize, const O: usize> Tensors<B, N, I, O> {
    pub fn random(
        operands: [[usize; I]; N],
        bias_len: Option<usize>,
        output: [usize; O],
        device: &B::Device,
    ) -> Self {
        Self {
            operands: operands.map(|shape| random(shape, device)),
            bias: bias_len.map(|len| random([len], device)),
            output_grad: random(output, device),
        }
    }

    pub fn into_operator(
        self,
        plain: impl Fn([Tensor<B, I>; N], Option<Tensor<B, 1>>) -> Tensor<B, O> + 'static,
        tracked: impl Fn([Tracked<B, I>; N], Option<Tracked<B, 1>>) -> Tracked<B, O> + 'static,
    ) -> Operator {
        Box::new(move |pass| {
            if !pass.has_gradients() {
                return Box::new(plain(self.operands.clone(), self.bias.clone()));
            }
            let operands = self.operands.clone().map(leaf);
            let bias = self.bias.clone().map(leaf);
            let output = tracked(operands.clone(), bias.clone());
            let values = output.clone().inner();
            let grads = backward_from(output, self.output_grad.clone());
            let operand_grads = operands.map(|leaf| leaf.grad(&grads).expect("a tracked leaf"));
            let bias_grad = bias.map(|leaf| leaf.grad(&grads).expect("a tracked leaf"));
            Box::new((values, operand_grads, bias_grad))
        })
    }
}

/// The same values, with a gradient wanted.
pub fn leaf<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tracked<B, D> {
    Tensor::from_inner(values).require_grad()
}

pub fn random<B: Backend, const D: usize>(shape: [usize; D], device: &B::Device) -> Tensor<B, D> {
    Tensor::random(shape, Distribution::Uniform(-1.0, 1.0), device)
}

pub fn array<const N: usize>(name: &str, values: &[usize]) -> Result<[usize; N]> {
    values.try_into().with_context(|| format!("the {name} is {values:?}; it must have {N} entries"))
}

/// Of tensors of these shapes in f32.
pub fn bytes(shapes: [&[usize]; 2]) -> f64 {
    shapes.iter().map(|shape| shape.iter().product::<usize>() * size_of::<f32>()).sum::<usize>()
        as f64
}
