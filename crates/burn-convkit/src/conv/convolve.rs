//! The one body of every dense convolution function.

use burn::prelude::*;
use convkit_geometry::Activation;
use convkit_geometry::conv::{Conv, ConvGeometry, ConvInputs, Epilogue};
use convkit_geometry::row::{Row, RowInputs, RowRequest};

use super::request::Request;
use crate::backend::{Memo, Runner};
use crate::call::{call, call_with_memo};
use crate::norm::step::FixedNorm;
use crate::operands::{or_panic, primitive, require_alike, require_residual, tensor};
use crate::resample::functions::resample;
use crate::tensors::is_autodiff;
use crate::then::Then;

/// `activation(norm(convolution + bias) + residual)`. Every mistake is found before a kernel runs.
#[track_caller]
pub(crate) fn convolve<B: Backend, const D: usize, const W: usize>(
    runner: &Runner<B>,
    request: &Request,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    then: Then<B, D>,
    memo: Option<&Memo>,
) -> Tensor<B, D> {
    let name = request.name();
    let bias_len = bias.as_ref().map(|bias| bias.dims()[0]);
    let geometry =
        or_panic(request.geometry(runner.choices(&input), &input.dims(), &weight.dims(), bias_len));
    let output = geometry.result_shape(request.shapes.pass());
    let channel_axis = D + 1 - W;
    require_residual(name, &output, &input, then.residual.as_ref());
    let is_recorded = is_autodiff(&input)
        || is_autodiff(&weight)
        || bias.as_ref().is_some_and(is_autodiff)
        || then.residual.as_ref().is_some_and(is_autodiff);
    let fixed =
        then.norm.as_ref().and_then(|norm| norm.for_epilogue(channel_axis, &output, &input));
    let fixed = fixed.filter(|_| !is_recorded);

    let mut sums = Sums { runner, request, geometry, input, weight, bias, memo };
    sums.pad_unless_with_zeros();
    let is_row =
        !request.is_transposed() && geometry.is_depthwise_1d() && geometry.winograd().is_none();
    if is_row && then.norm.is_none() && then.residual.is_none() {
        sums.by_rows(then.activation)
    } else if is_row {
        then.run(runner, name, channel_axis, sums.by_rows(Activation::Identity))
    } else if then.norm.is_none() || fixed.is_some() {
        sums.fused(fixed, then.residual, then.activation)
    } else {
        then.run(runner, name, channel_axis, sums.fused(None, None, Activation::Identity))
    }
}

/// A convolution whose shapes are known to fit, up to its bias.
struct Sums<'a, B: Backend, const D: usize, const W: usize> {
    runner: &'a Runner<B>,
    request: &'a Request,
    geometry: ConvGeometry,
    input: Tensor<B, D>,
    weight: Tensor<B, W>,
    bias: Option<Tensor<B, 1>>,
    /// Of the layer, if this is a layer's call.
    memo: Option<&'a Memo>,
}

impl<B: Backend, const D: usize, const W: usize> Sums<'_, B, D, W> {
    #[track_caller]
    fn pad_unless_with_zeros(&mut self) {
        let copy = self.request.copied_padding(&self.input.dims(), &self.weight.dims());
        let Some(copy) = or_panic(copy) else { return };
        let name = self.request.name();
        let input = primitive(self.input.clone());
        require_alike::<B>(name, &input, "weight", &primitive(self.weight.clone()));
        if let Some(bias) = &self.bias {
            require_alike::<B>(name, &input, "bias", &primitive(bias.clone()));
        }
        self.input = resample(self.runner, name, copy, tensor(input));
    }

    #[track_caller]
    fn fused(
        self,
        norm: Option<FixedNorm<B>>,
        residual: Option<Tensor<B, D>>,
        activation: Activation,
    ) -> Tensor<B, D> {
        let Self { runner, request, geometry, input, weight, bias, memo } = self;
        let epilogue = Epilogue {
            bias: bias.is_some(),
            norm: norm.as_ref().map(|norm| norm.epsilon),
            residual: residual.is_some(),
            activation,
            keeps_argument: false,
        };
        let operator = Conv { geometry, transposed: request.is_transposed(), epilogue };
        let [gamma, beta, mean, variance] =
            norm.map_or([const { None }; 4], |norm| norm.operands.map(Some));
        let inputs = ConvInputs {
            input: primitive(input),
            weight: primitive(weight),
            bias: bias.map(primitive),
            gamma,
            beta,
            mean,
            variance,
            residual: residual.map(primitive),
        };
        tensor(call_with_memo(runner, request.name(), operator, inputs, memo).output)
    }

    /// A depthwise convolution of a sequence is a row convolution, whose kernels are faster.
    #[track_caller]
    fn by_rows(self, activation: Activation) -> Tensor<B, D> {
        let Self { runner, request, geometry, input, weight, bias, .. } = self;
        let [_, _, time] = geometry.axes();
        let after = time.inputs_read(time.output).saturating_sub(time.input);
        let rows = RowRequest {
            stride: time.stride,
            dilation: time.dilation,
            padding: (time.pad_before, after),
            channels_first: true,
            activation,
            lengths: None,
        };
        let geometry = or_panic(rows.geometry(&input.dims(), weight.shape().dims(), None));
        let operator = Row { geometry, bias: bias.is_some() };
        let inputs = RowInputs {
            input: primitive(input),
            weight: primitive(weight),
            bias: bias.map(primitive),
        };
        tensor(call(runner, request.name(), operator, inputs).output)
    }
}
