//! Checks and conversions at the door of every operator.

use std::fmt::Display;

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{TensorMetadata, TensorPrimitive};

/// Quantised tensors are dequantised.
pub(crate) fn primitive<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

pub(crate) fn tensor<B: Backend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// Like Burn, operators panic on a caller's mistake.
#[track_caller]
pub(crate) fn or_panic<T>(result: Result<T, impl Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// Panics unless each of `others` that is present has the type and the device of `input`.
#[track_caller]
pub(crate) fn require_alike<B: Backend>(
    operator: &str,
    input: &FloatTensor<B>,
    others: &[(&str, Option<&FloatTensor<B>>)],
) {
    let (dtype, device) = (input.dtype(), B::float_device(input));
    for (name, other) in others {
        let Some(other) = other else { continue };
        assert!(
            other.dtype() == dtype,
            "{operator}: the input is {} but the {name} is {}; cast one to the other's type",
            dtype.name(),
            other.dtype().name(),
        );
        let other_device = B::float_device(other);
        assert!(
            other_device == device,
            "{operator}: the input is on {device:?} but the {name} is on {other_device:?}; move one to the other's device"
        );
    }
}
