//! The generic path as public functions.

use burn::prelude::*;

use super::{channel_sum, run};
use crate::conv::call::Call;
use crate::conv::options::Request;
use crate::operands::{primitive, require_alike, tensor};
use crate::ops::{ConvOptions, ConvTransposeOptions};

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
    forward(Call::new(&options.request(), input, weight, bias))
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
    forward(Call::new(&options.request(), input, weight, bias))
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

fn forward<B: Backend, const D: usize>(call: Call<B>) -> Tensor<B, D> {
    tensor(run::<B>(&call.geometry, call.pass, call.operands, call.bias))
}

#[track_caller]
fn backward<B: Backend, const D: usize, const W: usize>(
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    grad: Tensor<B, D>,
) -> ConvGradients<B, D, W> {
    let Call { operator, geometry, pass, operands, .. } = Call::new(request, input, weight, None);
    let (given, wanted) = (grad.dims(), geometry.result_shape(pass));
    assert!(
        given == *wanted,
        "{operator}: the output gradient has shape {given:?}, but the output has {wanted:?}"
    );
    let grad = primitive(grad);
    require_alike::<B>(operator, &operands[0], &[("output gradient", Some(&grad))]);

    let gradient = |of: usize| {
        let (pass, operands) = pass.gradient(of, operands[1 - of].clone(), grad.clone());
        run::<B>(&geometry, pass, operands, None)
    };
    let (input, weight) = (tensor(gradient(0)), tensor(gradient(1)));
    ConvGradients {
        input,
        weight,
        bias: tensor(channel_sum::<B>(grad, geometry.result_layout(pass))),
    }
}
