//! The checks and conversions that every operator applies to its tensors.

use std::fmt::Display;

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
// Only on Burn 0.21.
use burn::tensor::ops::IntTensor;
use burn::tensor::{DType, TensorMetadata, TensorPrimitive};
use convkit_geometry::operator::{Kind, Operands};

// Only on Burn 0.21.
/// The inputs or the outputs of one operator, by name.
pub type Tensors<B> = Operands<FloatTensor<B>, IntTensor<B>>;
// On Burn 0.22: pub(crate) use crate::compat::Tensors;

/// Quantised tensors are dequantised.
pub(crate) fn primitive<B: Backend, const D: usize>(tensor: Tensor<B, D>) -> FloatTensor<B> {
    tensor.into_primitive().tensor()
}

pub(crate) fn tensor<B: Backend, const D: usize>(primitive: FloatTensor<B>) -> Tensor<B, D> {
    Tensor::from_primitive(TensorPrimitive::Float(primitive))
}

/// The type that sums of `dtype` are kept in.
pub(crate) fn wide(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

/// The type of an operand of this `kind`, in a call whose elements are of `dtype`.
pub(crate) fn dtype_of(kind: Kind, dtype: DType) -> DType {
    match kind {
        Kind::Element => dtype,
        Kind::Wide => wide(dtype),
        Kind::Index => DType::I32,
    }
}

/// The input that gives a call its element type and its device. Every operator declares it first.
pub(crate) fn leading<T, I>(inputs: &Operands<T, I>) -> &T {
    let first = inputs.values().next().and_then(|operand| operand.as_ref().float());
    first.expect("an operator's first input holds floats")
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
    require_device::<B>(operator, input, name, &B::float_device(other));
}

/// Panics unless `input` is on the `other` device, where the tensor of this `name` is.
#[track_caller]
pub(crate) fn require_device<B: Backend>(
    operator: &str,
    input: &FloatTensor<B>,
    name: &str,
    other: &B::Device,
) {
    let device = B::float_device(input);
    assert!(
        *other == device,
        "{operator}: the input is on {device:?} but the {name} is on {other:?}; move one to the other's device"
    );
}

/// Panics unless any `residual` has the `output` shape, and the type and the device of `input`.
#[track_caller]
pub(crate) fn require_residual<B: Backend, const D: usize>(
    operator: &str,
    output: &[usize],
    input: &Tensor<B, D>,
    residual: Option<&Tensor<B, D>>,
) {
    if let Some(residual) = residual {
        require_output_shape(operator, output, "residual", &residual.dims());
        require_alike::<B>(
            operator,
            &primitive(input.clone()),
            "residual",
            &primitive(residual.clone()),
        );
    }
}

/// Panics unless the tensor of this `name` has the shape of the `output`.
#[track_caller]
pub(crate) fn require_output_shape(operator: &str, output: &[usize], name: &str, given: &[usize]) {
    assert!(
        given == output,
        "{operator}: the {name} has shape {given:?}, but the output has {output:?}"
    );
}
