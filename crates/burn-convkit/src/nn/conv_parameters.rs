//! The parameters of a dense convolution layer, transposed or not.

use burn::module::Param;
use burn::prelude::*;

use super::parameters::ParameterShapes;
use crate::backend::{ConvkitBackend, Runner};
use crate::conv::convolve::convolve;
use crate::conv::request::Request;
use crate::operands::or_panic;
use crate::then::Then;

/// The shapes of the parameters. It panics if the sizes and the options do not fit together.
#[track_caller]
pub(super) fn shapes(
    request: &Request,
    channels @ [_, channels_out]: [usize; 2],
    kernel_size: &[usize],
    has_bias: bool,
) -> ParameterShapes {
    let weight = or_panic(request.weight_shape(channels, kernel_size));
    let taps: usize = kernel_size.iter().product();
    // Burn and PyTorch take the fan-in from the weight's second axis even if the layer is transposed.
    let fan_in = weight[1] * taps;
    let fan_out = weight[0] / request.shapes.groups * taps;
    ParameterShapes { weight, bias: has_bias.then_some(channels_out), fan_in, fan_out }
}

/// Convolves `input` with the current values of the parameters.
#[track_caller]
pub(super) fn forward<B: ConvkitBackend, const D: usize, const W: usize>(
    request: &Request,
    weight: &Param<Tensor<B, W>>,
    bias: Option<&Param<Tensor<B, 1>>>,
    input: Tensor<B, D>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(&Runner::kernels(), request, input, weight.val(), bias.map(Param::val), then)
}
