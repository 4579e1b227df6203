//! Convolution in plain, differentiable tensor operations: unfold, then matmul.

pub(crate) mod functions;
mod gemm;
mod windows;
mod winograd;

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorMetadata};
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::operands::{primitive, tensor};

/// One pass of a convolution, as `ConvkitBackend::convkit_conv` defines it.
pub(crate) fn run<B: Backend>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: [FloatTensor<B>; 2],
    bias: Option<FloatTensor<B>>,
) -> FloatTensor<B> {
    log::trace!("{pass:?} of {geometry}: generic, tiles {:?}", geometry.winograd());
    let (dtype, shape) = (operands[0].dtype(), Shape::from(geometry.result_shape(pass)));
    if geometry.batch() == 0 {
        return B::float_zeros(shape, &B::float_device(&operands[0]), dtype.into());
    }
    let operands = operands.map(widened::<B>);
    let result = match geometry.winograd() {
        None => gemm::run(geometry, pass, operands),
        Some(tiles) => winograd::run(geometry, tiles, pass, operands),
    };
    let mut result = result.reshape(geometry.result_layout(pass));
    if let Some(bias) = bias.map(widened::<B>) {
        let [channels] = bias.dims();
        result = result + bias.reshape([1, channels, 1]);
    }
    B::float_reshape(narrowed(result, dtype), shape)
}

/// As `ConvkitBackend::convkit_channel_sum` defines it.
pub(crate) fn channel_sum<B: Backend>(
    values: FloatTensor<B>,
    layout: [usize; 3],
) -> FloatTensor<B> {
    let dtype = values.dtype();
    if layout.contains(&0) {
        return B::float_zeros([layout[1]].into(), &B::float_device(&values), dtype.into());
    }
    narrowed(widened::<B>(values).reshape(layout).sum_dim(2).sum_dim(0), dtype)
}

/// Flat, and at least f32.
pub(crate) fn widened<B: Backend>(values: FloatTensor<B>) -> Tensor<B, 1> {
    let len = values.shape().num_elements();
    let flat: Tensor<B, 1> = tensor(B::float_reshape(values, [len].into()));
    if matches!(flat.dtype(), DType::F16 | DType::BF16) { flat.cast(DType::F32) } else { flat }
}

/// The inverse of [`widened`], and flat too.
pub(crate) fn narrowed<B: Backend, const D: usize>(
    values: Tensor<B, D>,
    dtype: DType,
) -> FloatTensor<B> {
    let flat = flatten(values);
    primitive(if flat.dtype() == dtype { flat } else { flat.cast(dtype) })
}

fn flatten<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tensor<B, 1> {
    let len = values.shape().num_elements();
    values.reshape([len])
}

/// By way of rank 1: CubeCL backends give wrong strides to some direct reshapes of permuted tensors.
pub(crate) fn reshape<B: Backend, const D: usize, const R: usize>(
    values: Tensor<B, D>,
    shape: [usize; R],
) -> Tensor<B, R> {
    flatten(values).reshape(shape)
}
