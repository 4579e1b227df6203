//! The one body of every dense convolution function.

use burn::prelude::*;
use convkit_geometry::conv::{Conv, ConvInputs, Epilogue};
use convkit_geometry::operator::Operator;

use super::request::Request;
use super::then::Then;
use crate::backend::Runner;
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};

/// `activation(convolution + bias + residual)`.
#[track_caller]
pub(crate) fn convolve<B: Backend, const D: usize, const W: usize>(
    runner: &Runner<B>,
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    Then { residual, activation }: Then<B, D>,
) -> Tensor<B, D> {
    let bias_len = bias.as_ref().map(|bias| bias.dims()[0]);
    let geometry =
        or_panic(request.geometry(runner.choices(), &input.dims(), &weight.dims(), bias_len));
    let epilogue = Epilogue {
        bias: bias.is_some(),
        residual: residual.is_some(),
        activation,
        keeps_argument: false,
    };
    let operator = Conv { geometry, transposed: request.is_transposed(), epilogue };
    if let Some(residual) = &residual {
        require_output_shape(request, &operator, "residual", &residual.dims());
    }
    let inputs = ConvInputs {
        input: primitive(input),
        weight: primitive(weight),
        bias: bias.map(primitive),
        residual: residual.map(primitive),
    };
    tensor(call(runner, request.name(), operator, inputs).output)
}

/// Panics unless the tensor of this `name` has the shape of the operator's output.
#[track_caller]
pub(super) fn require_output_shape(
    request: &Request,
    operator: &Conv,
    name: &str,
    given: &[usize],
) {
    let output = operator.outputs().output.shape;
    assert!(
        given == output,
        "{}: the {name} has shape {given:?}, but the output has {output:?}",
        request.name()
    );
}
