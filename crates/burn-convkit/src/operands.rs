//! Checks and conversions at the door of every operator.

use std::fmt::Display;

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, TensorMetadata, TensorPrimitive};
use convkit_geometry::Op;

/// Quantised tensors are dequantised.
pub(crate) fn primitive<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

pub(crate) fn tensor<B: Backend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// What sums of `dtype` are kept in.
pub(crate) fn wide(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// The type of the results of `op`, whose first operand has `dtype`.
pub(crate) fn result_dtype(op: &Op, dtype: DType) -> DType {
    if op.result_is_wide() { wide(dtype) } else { dtype }
}

/// Like Burn, operators panic on a caller's mistake.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Panics unless `other` has the type and the device of `input`.
#[track_caller]
pub(crate) fn require_alike<B: Backend>(
    operator: &str,
    input: &FloatTensor<B>,
    name: &str,
    other: &FloatTensor<B>,
) {
    assert!(
        other.dtype() == input.dtype(),
        "{operator}: the input is {} but the {name} is {}; cast one to the other's type",
        input.dtype().name(),
        other.dtype().name(),
    );
    require_same_device::<B>(operator, input, name, other);
}

#[track_caller]
pub(crate) fn require_same_device<B: Backend>(
    operator: &str,
    input: &FloatTensor<B>,
    name: &str,
    other: &FloatTensor<B>,
) {
    let device = B::float_device(input);
    let other = B::float_device(other);
    assert!(
        other == device,
        "{operator}: the input is on {device:?} but the {name} is on {other:?}; move one to the other's device"
    );
}
