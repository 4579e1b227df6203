//! Sums and means along one axis.

use burn::tensor::ops::FloatTensor;
use burn::tensor::{Element, TensorMetadata};
use convkit_cpu::strided::Strided;
use convkit_cpu::{Context, Stored};

use super::inner::{Inner, StridedTensor};
use super::layout::{computed_in, dense, is_large, lend, suits_inner_loop};
use crate::backend::cpu::timed;
use crate::backend::host::{HostTensor, adopt_floats, cast};

pub(super) fn sum<B: Inner>(tensor: &FloatTensor<B>, axis: usize) -> Option<FloatTensor<B>> {
    along::<B>(tensor, axis, 1)
}

pub(super) fn mean<B: Inner>(tensor: &FloatTensor<B>, axis: usize) -> Option<FloatTensor<B>> {
    along::<B>(tensor, axis, *tensor.shape().get(axis)?)
}

/// Whether a kernel's result surely holds no NaN and no infinity.
pub(super) fn is_finite(result: &impl StridedTensor) -> bool {
    let len = result.shape().num_elements();
    let total =
        || computed_in!(result.dtype(), |T| Some(sums::<T>(result, [len, 1], 1)?[0].is_finite()));
    len == 0 || total() == Some(true)
}

fn along<B: Inner>(tensor: &FloatTensor<B>, axis: usize, divisor: usize) -> Option<FloatTensor<B>> {
    let mut shape = Some(tensor.shape()).filter(is_large)?;
    let terms = std::mem::replace(shape.get_mut(axis)?, 1);
    if terms == 1 {
        return Some(tensor.clone());
    }
    let inner = shape[axis..].iter().product();
    if axis + 1 == shape.len() && suits_inner_loop(tensor) {
        return None;
    }
    let tensor = Some(dense(tensor)).filter(|tensor| tensor.address().is_some())?;
    computed_in!(tensor.dtype(), |T| {
        let sums = Stored::Full(sums::<T>(&tensor, [terms, inner], divisor)?);
        Some(cast::<B>(adopt_floats(sums, &shape), tensor.dtype()))
    })
}

/// Of a tensor in row-major order.
fn sums<T: Strided + Element>(
    tensor: &impl StridedTensor,
    terms_and_inner: [usize; 2],
    divisor: usize,
) -> Option<Vec<T>> {
    let len = tensor.shape().num_elements();
    let (memory, _) = lend(tensor)?;
    let values = memory.map(|full| &full[..len], |half| &half[..len]);
    Some(timed("Sum", || T::sum(&Context::current(), values, terms_and_inner, divisor as f64)))
}
