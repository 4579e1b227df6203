//! An operator's output and gradients, to compare with a case's.

use anyhow::Result;
use burn::backend::Autodiff;
use burn::prelude::*;
use convkit_harness::backward_from;

use crate::case::Case;

/// In f32, unless Winograd F(4) runs.
pub(crate) const TOLERANCE: f64 = 1e-5;

pub(crate) type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;

pub(crate) struct Results<B: Backend, const D: usize> {
    pub output: Tensor<B, D>,
    pub input_grad: Option<Tensor<B, D>>,
    pub weight_grad: Option<Tensor<B, D>>,
    pub bias_grad: Option<Tensor<B, 1>>,
}

impl<B: Backend, const D: usize> Results<B, D> {
    /// Of an operator with a weight, through `Autodiff`.
    pub(crate) fn tracked(
        case: &Case<B>,
        forward: impl Fn(Tracked<B, D>, Tracked<B, D>, Option<Tracked<B, 1>>) -> Tracked<B, D>,
    ) -> Result<Self> {
        let input = leaf(case.given("input")?);
        let weight = leaf(case.given("weight")?);
        let bias = case.bias()?.map(leaf);
        let output = forward(input.clone(), weight.clone(), bias.clone());
        let grads = backward_from(output.clone(), case.given("grad_output")?);
        Ok(Self {
            output: output.inner(),
            input_grad: input.grad(&grads),
            weight_grad: weight.grad(&grads),
            bias_grad: bias.and_then(|bias| bias.grad(&grads)),
        })
    }

    pub(crate) fn check(self, case: &Case<B>, tolerance: f64) -> Result<()> {
        case.expect("output", Some(self.output), tolerance)?;
        case.expect("grad_input", self.input_grad, tolerance)?;
        case.expect("grad_weight", self.weight_grad, tolerance)?;
        if case.has("bias") { case.expect("grad_bias", self.bias_grad, tolerance) } else { Ok(()) }
    }
}

pub(crate) fn leaf<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tracked<B, D> {
    Tensor::from_inner(values).require_grad()
}
