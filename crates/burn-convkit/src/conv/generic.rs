//! Convolutions and their gradients on the generic path.

use burn::prelude::*;
use convkit_geometry::conv::{Conv, ConvInputs, ConvSaved, Epilogue};
use convkit_geometry::operator::{Gradient, Input, Operator, Runs};
use convkit_geometry::resample::Resample;

use super::convolve::convolve;
use super::options::{ConvOptions, ConvTransposeOptions};
use super::request::Request;
use crate::backend::Runner;
use crate::operands::{or_panic, primitive, require_alike, require_output_shape, tensor};
use crate::then::Then;

/// The gradients of a convolution's operands, each with its operand's shape.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConvGradients<B: Backend, const D: usize, const W: usize> {
    /// Of the input.
    pub input: Tensor<B, D>,
    /// Of the weight.
    pub weight: Tensor<B, W>,
    /// Of the bias, whether or not there was one.
    pub bias: Tensor<B, 1>,
}

/// Convolution over `N` spatial axes, from 1 to 3. Shapes and panics are as for
/// [`conv3d`](crate::ops::conv3d).
#[track_caller]
pub fn conv<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: ConvOptions<N>,
) -> Tensor<B, D> {
    conv_fused(input, weight, bias, options, Then::new())
}

/// As [`ops::conv_fused`](crate::ops::conv_fused).
#[track_caller]
pub fn conv_fused<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvOptions<N>>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(&Runner::generic(), &options.into().request(), input, weight, bias, then, None)
}

/// The gradients of [`conv`], given that of its result. Panics if that has another shape.
#[track_caller]
pub fn conv_backward<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    output_grad: Tensor<B, D>,
    options: ConvOptions<N>,
) -> ConvGradients<B, D, W> {
    backward(&options.request(), input, weight, output_grad)
}

/// Transposed convolution over `N` spatial axes, from 1 to 3. Shapes and panics are as for
/// [`conv_transpose3d`](crate::ops::conv_transpose3d).
#[track_caller]
pub fn conv_transpose<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: ConvTransposeOptions<N>,
) -> Tensor<B, D> {
    conv_transpose_fused(input, weight, bias, options, Then::new())
}

/// As [`ops::conv_transpose_fused`](crate::ops::conv_transpose_fused).
#[track_caller]
pub fn conv_transpose_fused<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    options: impl Into<ConvTransposeOptions<N>>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(&Runner::generic(), &options.into().request(), input, weight, bias, then, None)
}

/// The gradients of [`conv_transpose`], given that of its result. Panics if that has another shape.
#[track_caller]
pub fn conv_transpose_backward<B: Backend, const D: usize, const W: usize, const N: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    output_grad: Tensor<B, D>,
    options: ConvTransposeOptions<N>,
) -> ConvGradients<B, D, W> {
    backward(&options.request(), input, weight, output_grad)
}

#[track_caller]
fn backward<B: Backend, const D: usize, const W: usize>(
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    grad: Tensor<B, D>,
) -> ConvGradients<B, D, W> {
    let runner = Runner::<B>::generic();
    let geometry =
        or_panic(request.geometry(runner.choices(&input), &input.dims(), &weight.dims(), None));
    let epilogue = Epilogue { bias: true, ..Epilogue::default() };
    let operator = Conv { geometry, transposed: request.is_transposed(), epilogue };
    let name = request.name();
    require_output_shape(name, &operator.outputs().output.shape, "output gradient", &grad.dims());
    let padding = or_panic(request.copied_padding(&input.dims(), &weight.dims()));
    let through_padding = |values, transposed| match padding.clone() {
        Some(geometry) => {
            runner.run(Resample { geometry, transposed }, Input { input: values }).output
        }
        None => values,
    };
    let input = primitive(input);
    let weight = primitive(weight);
    let grad = primitive(grad);
    require_alike::<B>(name, &input, "weight", &weight);
    require_alike::<B>(name, &input, "output gradient", &grad);

    let wanted = ConvInputs { bias: Some(true), ..ConvInputs::plain(true, true) };
    let saved = ConvSaved::plain(through_padding(input, false), weight);
    let grads = operator.backward(&runner, &wanted, saved, grad);
    let missing = "a gradient of each wanted input";
    ConvGradients {
        input: tensor(through_padding(grads.input.expect(missing), true)),
        weight: tensor(grads.weight.expect(missing)),
        bias: tensor(grads.bias.flatten().expect(missing)),
    }
}
