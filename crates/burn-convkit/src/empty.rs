//! Results that depend on no input value, kept in Burn's autodiff graph.
//!
//! Several backends cannot multiply or reduce an empty tensor, and Burn's own `cat` and `narrow`
//! answer one with a fresh tensor, on which `backward` panics. A batch that happens to be empty
//! should train like any other, with gradients of zero.

use burn::prelude::*;
use burn::tensor::ops::FloatTensor;
use burn::tensor::{DType, Slice, TensorMetadata};

use crate::operands::{primitive, tensor};

/// Zeros, through which each of `operands` gets a gradient of zero. `operands` must not be empty.
pub(crate) fn zeros_from<B: Backend>(
    operands: &[FloatTensor<B>],
    shape: Shape,
    dtype: DType,
) -> FloatTensor<B> {
    let zeros = B::float_zeros(shape, &B::float_device(&operands[0]), dtype.into());
    linked::<B>(zeros, operands)
}

/// As [`zeros_from`], in the type of the one operand.
pub(crate) fn zeros_in_place_of<B: Backend, const D: usize, const R: usize>(
    operand: Tensor<B, D>,
    shape: [usize; R],
) -> Tensor<B, R> {
    let dtype = operand.dtype();
    tensor(zeros_from::<B>(&[primitive(operand)], shape.into(), dtype))
}

/// Burn's `cat` of one or more parts, but empty ones stay in the graph and keep their type.
pub(crate) fn cat<B: Backend, const D: usize>(
    parts: Vec<Tensor<B, D>>,
    axis: usize,
) -> Tensor<B, D> {
    join_filled(parts, axis, |filled| Tensor::cat(filled, axis))
}

/// As [`cat`], where `join` puts the parts together that are not empty.
pub(crate) fn join_filled<B: Backend, const D: usize>(
    parts: Vec<Tensor<B, D>>,
    axis: usize,
    join: impl FnOnce(Vec<Tensor<B, D>>) -> Tensor<B, D>,
) -> Tensor<B, D> {
    let mut shape = parts[0].shape();
    shape[axis] = parts.iter().map(|part| part.dims()[axis]).sum();
    let (empty, filled): (Vec<_>, Vec<_>) =
        parts.into_iter().partition(|part| part.shape().num_elements() == 0);
    let empty: Vec<_> = empty.into_iter().map(primitive).collect();
    if filled.is_empty() {
        return tensor(zeros_from::<B>(&empty, shape, empty[0].dtype()));
    }
    tensor(linked::<B>(primitive(join(filled)), &empty))
}

/// `result`, made a child of each operand in the graph by assigning it an empty slice of that one.
fn linked<B: Backend>(result: FloatTensor<B>, operands: &[FloatTensor<B>]) -> FloatTensor<B> {
    if !operands.iter().any(|operand| B::ad_enabled(&B::float_device(operand))) {
        return result;
    }
    let shape = result.shape();
    let dtype = result.dtype();
    let nothing = [Slice::new(0, Some(0), 1)];
    let mut result = flat::<B>(result);
    for operand in operands {
        let mut values = B::float_slice(flat::<B>(operand.clone()), &nothing);
        if values.dtype() != dtype {
            values = B::float_cast(values, dtype.into());
        }
        result = B::float_slice_assign(result, &nothing, values);
    }
    B::float_reshape(result, shape)
}

fn flat<B: Backend>(values: FloatTensor<B>) -> FloatTensor<B> {
    let len = values.shape().num_elements();
    B::float_reshape(values, [len].into())
}
