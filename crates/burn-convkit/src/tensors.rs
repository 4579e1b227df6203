//! Small steps on Burn's tensors that behave the same on every backend.

use burn::prelude::*;
use burn::tensor::DType;

pub(crate) fn cast<B: Backend, const D: usize>(values: Tensor<B, D>, dtype: DType) -> Tensor<B, D> {
    if values.dtype() == dtype { values } else { values.cast(dtype) }
}

/// Whether Burn records what is done to `values`. From Burn 0.22 on, the operands of one call can differ.
pub(crate) fn is_autodiff<B: Backend, const D: usize>(values: &Tensor<B, D>) -> bool {
    B::ad_enabled(&values.device())
}

pub(crate) fn flatten<B: Backend, const D: usize>(values: Tensor<B, D>) -> Tensor<B, 1> {
    let len = values.shape().num_elements();
    values.reshape([len])
}

/// Reshapes by way of rank 1, since CubeCL backends give wrong strides to some direct reshapes of
/// permuted tensors.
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

/// Divides each row by its count. A row whose count is 0 stays as it is.
pub(crate) fn divide_rows<B: Backend>(
    values: Tensor<B, 2>,
    counts: impl Iterator<Item = usize>,
) -> Tensor<B, 2> {
    // Not a division: Burn differentiates that with `recip`, which NdArray only approximates.
    let shares = counts.map(|count| 1.0 / count.max(1) as f64).collect();
    let shares = TensorData::new(shares, [values.dims()[0], 1]);
    Tensor::from_data(shares, (&values.device(), values.dtype())) * values
}

/// A tensor of indices, in 32 bits if all fit, since not every backend has 64.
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
