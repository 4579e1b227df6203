//! A caller's tensors, checked.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, Pass};

use super::options::Request;
use crate::operands::{or_panic, primitive, require_alike};
use crate::{Algorithm, ConvkitBackend};

pub(crate) struct Call<B: Backend> {
    pub operator: &'static str,
    pub geometry: ConvGeometry,
    pub pass: Pass,
    algorithm: Algorithm,
    pub operands: [FloatTensor<B>; 2],
    pub bias: Option<FloatTensor<B>>,
}

impl<B: Backend> Call<B> {
    #[track_caller]
    pub(crate) fn new<const D: usize, const W: usize>(
        request: &Request,
        input: Tensor<B, D>,
        weight: Tensor<B, W>,
        bias: Option<Tensor<B, 1>>,
    ) -> Self {
        let geometry = or_panic(request.geometry(
            &input.dims(),
            &weight.dims(),
            bias.as_ref().map(|bias| bias.dims()[0]),
        ));
        let (operator, pass, algorithm) =
            (request.shapes.operator, request.shapes.pass(), request.algorithm);
        let (input, weight, bias) = (primitive(input), primitive(weight), bias.map(primitive));
        require_alike::<B>(operator, &input, &[("weight", Some(&weight)), ("bias", bias.as_ref())]);
        Self { operator, geometry, pass, algorithm, operands: [input, weight], bias }
    }
}

impl<B: ConvkitBackend> Call<B> {
    #[track_caller]
    pub(crate) fn run(self) -> FloatTensor<B> {
        let (input, geometry) = (&self.operands[0], self.algorithm.settle::<B>(self.geometry));
        let fits = B::convkit_check_conv(&geometry, &B::float_device(input), input.dtype());
        or_panic(fits.map_err(|problem| format!("{}: {problem}", self.operator)));
        B::convkit_conv(&geometry, self.pass, self.operands, self.bias)
    }
}
