//! A caller's tensors, checked.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, ConvRequest, Pass};

use crate::ConvkitBackend;
use crate::operands::{or_panic, primitive, require_alike};

pub(crate) struct Call<B: Backend> {
    pub operator: &'static str,
    pub geometry: ConvGeometry,
    pub pass: Pass,
    pub operands: [FloatTensor<B>; 2],
    pub bias: Option<FloatTensor<B>>,
}

impl<B: Backend> Call<B> {
    #[track_caller]
    pub(crate) fn new<const D: usize, const W: usize>(
        request: &ConvRequest,
        input: Tensor<B, D>,
        weight: Tensor<B, W>,
        bias: Option<Tensor<B, 1>>,
    ) -> Self {
        let geometry = or_panic(request.geometry(
            &input.dims(),
            &weight.dims(),
            bias.as_ref().map(|bias| bias.dims()[0]),
        ));
        let (input, weight, bias) = (primitive(input), primitive(weight), bias.map(primitive));
        require_alike::<B>(
            request.operator,
            &input,
            &[("weight", Some(&weight)), ("bias", bias.as_ref())],
        );
        Self {
            operator: request.operator,
            geometry,
            pass: request.pass(),
            operands: [input, weight],
            bias,
        }
    }
}

impl<B: ConvkitBackend> Call<B> {
    #[track_caller]
    pub(crate) fn run(self) -> FloatTensor<B> {
        let input = &self.operands[0];
        let largest = Pass::ALL
            .into_iter()
            .fold(0, |largest, pass| self.geometry.result_len(pass).max(largest));
        let fits = B::convkit_check(&B::float_device(input), input.dtype(), largest);
        or_panic(fits.map_err(|problem| format!("{}: {problem}", self.operator)));
        B::convkit_conv(&self.geometry, self.pass, self.operands, self.bias)
    }
}
