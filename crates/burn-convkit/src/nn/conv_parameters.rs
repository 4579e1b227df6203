//! The parameters of a dense convolution layer, transposed or not.

use burn::module::Param;
use burn::prelude::*;

use super::parameters::ParameterShapes;
use crate::backend::{ConvkitBackend, Memo, Runner};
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
    memo: &Memo,
    input: Tensor<B, D>,
    then: Then<B, D>,
) -> Tensor<B, D> {
    convolve(
        &Runner::kernels(),
        request,
        input,
        weight.val(),
        bias.map(Param::val),
        then,
        Some(memo),
    )
}

/// Declares `forward` and `forward_fused`, inside the `impl` of a layer.
macro_rules! forward_methods {
    ($(#[$summary:meta])* $axis_names:literal) => {
        $(#[$summary])*
        ///
        /// # Shapes
        ///
        #[doc = concat!("- `input`: `[batch, channels_in, ", $axis_names, "]`, or without `batch`")]
        /// - result: the same axes, with `channels_out` and the lengths of [`Self::output_shape`]
        ///
        /// # Panics
        ///
        /// If the input does not fit the layer, differs from its parameters in type or device, or
        /// is too large for the device.
        #[track_caller]
        pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
            self.forward_fused(input, Then::new())
        }

        /// `activation(norm(self.forward(input)) + residual)`, fused. [`Then`] has an example.
        ///
        /// # Panics
        ///
        /// As [`Self::forward`], or if the norm or the residual does not fit the result.
        #[track_caller]
        pub fn forward_fused<const D: usize>(&self, input: Tensor<B, D>, then: Then<B, D>) -> Tensor<B, D> {
            let Self { weight, bias, memo, .. } = self;
            conv_parameters::forward(&self.options().request(), weight, bias.as_ref(), memo, input, then)
        }
    };
}
pub(super) use forward_methods;
