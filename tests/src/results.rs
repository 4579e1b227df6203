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
    pub residual_grad: Option<Tensor<B, D>>,
}

impl<B: Backend, const D: usize> Results<B, D> {
    /// Of an operator with a weight, through `Autodiff`. `forward` takes the input, the weight, the
    /// bias and the residual.
    pub(crate) fn tracked(
        case: &Case<B>,
        forward: impl Fn(
            Tracked<B, D>,
            Tracked<B, D>,
            Option<Tracked<B, 1>>,
            Option<Tracked<B, D>>,
        ) -> Tracked<B, D>,
    ) -> Result<Self> {
        let input = leaf(case.given("input")?);
        let weight = leaf(case.given("weight")?);
        let bias = case.optional("bias")?.map(leaf);
        let residual = case.optional("residual")?.map(leaf);
        let output = forward(input.clone(), weight.clone(), bias.clone(), residual.clone());
        let grads = backward_from(output.clone(), case.given("grad_output")?);
        Ok(Self {
            output: output.inner(),
            input_grad: input.grad(&grads),
            weight_grad: weight.grad(&grads),
            bias_grad: bias.and_then(|bias| bias.grad(&grads)),
            residual_grad: residual.and_then(|residual| residual.grad(&grads)),
        })
    }

    pub(crate) fn check(self, case: &Case<B>, tolerance: f64) -> Result<()> {
        case.expect("output", Some(self.output), tolerance)?;
        case.expect("grad_input", self.input_grad, tolerance)?;
        case.expect("grad_weight", self.weight_grad, tolerance)?;
        if case.has("bias") {
            case.expect("grad_bias", self.bias_grad, tolerance)?;
        }
        if case.has("residual") {
            case.expect("grad_residual", self.residual_grad, tolerance)?;
        }
        Ok(())
    }
}

/// Checks the output and the gradient of an operator that has only an input.
pub(crate) fn check_unary<B: Backend, const I: usize, const O: usize>(
    case: &Case<B>,
    forward: impl Fn(Tracked<B, I>) -> Tracked<B, O>,
) -> Result<()> {
    let input = leaf(case.given("input")?);
    let output = forward(input.clone());
    let grads = backward_from(output.clone(), case.given("grad_output")?);
    case.expect("output", Some(output.inner()), TOLERANCE)?;
    case.expect("grad_input", input.grad(&grads), TOLERANCE)
}

pub(crate) fn leaf<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tracked<B, D> {
    Tensor::from_inner(values).require_grad()
}
