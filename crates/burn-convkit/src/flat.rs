//! The steps that all generic paths share.

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorMetadata};
use convkit_geometry::Activation;

use crate::operands::{primitive, tensor, wide};

/// Flat, and at least f32.
pub(crate) fn widened<B: Backend>(values: FloatTensor<B>) -> Tensor<B, 1> {
    let len = values.shape().num_elements();
    let dtype = values.dtype();
    cast(tensor(B::float_reshape(values, [len].into())), wide(dtype))
}

/// The inverse of [`widened`].
pub(crate) fn narrowed<B: Backend>(
    values: Tensor<B, 1>,
    shape: Vec<usize>,
    dtype: DType,
) -> FloatTensor<B> {
    B::float_reshape(primitive(cast(values, dtype)), shape.into())
}

pub(crate) fn cast<B: Backend, const D: usize>(values: Tensor<B, D>, dtype: DType) -> Tensor<B, D> {
    if values.dtype() == dtype { values } else { values.cast(dtype) }
}

pub(crate) fn flatten<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tensor<B, 1> {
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

/// Zeros of the type and on the device of `like`.
pub(crate) fn zeros<B: Backend, const D: usize, const R: usize>(
    shape: [usize; R],
    like: &Tensor<B, D>,
) -> Tensor<B, R> {
    Tensor::zeros(shape, (&like.device(), like.dtype()))
}

/// A row whose count is 0 stays as it is.
pub(crate) fn divide_rows<B: Backend>(
    values: Tensor<B, 2>,
    counts: impl Iterator<Item = usize>,
) -> Tensor<B, 2> {
    // Not a division: Burn differentiates that with `recip`, which NdArray only approximates.
    let shares = counts.map(|count| 1.0 / count.max(1) as f64).collect();
    let shares = TensorData::new(shares, [values.dims()[0], 1]);
    Tensor::from_data(shares, (&values.device(), values.dtype())) * values
}

/// In 32 bits if all fit, since not every backend has 64.
pub(crate) fn indices<B: Backend>(
    values: impl Iterator<Item = usize>,
    device: &B::Device,
) -> Tensor<B, 1, Int> {
    let values: Vec<i64> = values.map(|value| value as i64).collect();
    let dtype = if values.iter().all(|&value| i32::try_from(value).is_ok()) {
        DType::I32
    } else {
        DType::I64
    };
    let len = values.len();
    Tensor::from_data(TensorData::new(values, [len]), (device, dtype))
}

pub(crate) fn activate<B: Backend>(activation: Activation, x: Tensor<B, 3>) -> Tensor<B, 3> {
    match activation {
        Activation::Identity => x,
        Activation::Silu => x.clone() * sigmoid(x),
        // These are lines through 0 on either side.
        _ => chain(activation, x.clone(), x),
    }
}

/// The gradient of `x`, given that of its activation.
pub(crate) fn chain<B: Backend>(
    activation: Activation,
    x: Tensor<B, 3>,
    grad: Tensor<B, 3>,
) -> Tensor<B, 3> {
    match activation {
        Activation::Identity => grad,
        Activation::Relu => grad.mask_fill(x.lower_equal_elem(0.0), 0.0),
        Activation::LeakyRelu(slope) => {
            grad.clone().mask_where(x.lower_equal_elem(0.0), grad * slope)
        }
        Activation::Silu => {
            let gate = sigmoid(x.clone());
            grad * gate.clone() * (x * (-gate + 1.0) + 1.0)
        }
        other => unreachable!("{other:?} has no generic path"),
    }
}

/// Burn's own is only as accurate as f32 on NdArray.
fn sigmoid<B: Backend>(x: Tensor<B, 3>) -> Tensor<B, 3> {
    (x * 0.5).tanh() * 0.5 + 0.5
}
