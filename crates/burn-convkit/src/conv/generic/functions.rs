//! The generic path as public functions.

use burn::prelude::*;
use convkit_geometry::Op;

use crate::call::Call;
use crate::conv::functions::call;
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
    tensor(call(&options.request(), input, weight, bias).1.generic())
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
    tensor(call(&options.request(), input, weight, bias).1.generic())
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
    let (geometry, Call { operator, operands, .. }) = call(request, input, weight, None);
    let pass = request.shapes.pass();
    let given = grad.dims();
    let wanted = geometry.result_shape(pass);
    assert!(
        given == *wanted,
        "{operator}: the output gradient has shape {given:?}, but the output has {wanted:?}"
    );
    let grad = primitive(grad);
    require_alike::<B>(operator, &operands[0], "output gradient", &grad);

    let run = |op, operands| Call::<B> { operator, op, operands }.generic();
    let [input, weight] = [0, 1].map(|of| {
        let (pass, operands) = pass.gradient(of, operands[1 - of].clone(), grad.clone());
        run(Op::Conv(geometry, pass), operands.into())
    });
    let bias = run(Op::ChannelSum(geometry.result_layout(pass)), vec![grad]);
    ConvGradients { input: tensor(input), weight: tensor(weight), bias: tensor(bias) }
}
