//! Lends tensors with any strides to the kernels, and copies them into row-major order.

use burn::tensor::{DType, Element, Shape, bf16, f16};
use bytemuck::cast_slice;
use convkit_cpu::strided::{Function, Strided, View};
use convkit_cpu::{Context, HalfType, Values};

use super::inner::StridedTensor;
use crate::backend::cpu::timed;
use crate::backend::host::adopt_floats;

/// Below this many elements, the inner backend is done before a kernel has started.
const FEWEST_ELEMENTS: usize = 256;
/// Below this many, a tensor stays in the cache and is not worth a second thread.
const FEWEST_UNCACHED: usize = 1 << 16;

/// Evaluates `$body` with `$float` as the type that `$dtype` is computed in, or gives `None`.
macro_rules! computed_in {
    ($dtype:expr, |$float:ident| $body:expr) => {
        match $dtype {
            burn::tensor::DType::F32 | burn::tensor::DType::F16 | burn::tensor::DType::BF16 => {
                type $float = f32;
                $body
            }
            burn::tensor::DType::F64 => {
                type $float = f64;
                $body
            }
            _ => None,
        }
    };
}
pub(super) use computed_in;

/// Whether a map, a copy or a sum of a tensor of this shape is worth a kernel.
pub(super) fn is_large(shape: &Shape) -> bool {
    shape.num_elements() >= FEWEST_ELEMENTS
}

/// Whether the inner backend's own vector loop passes over `tensor` sooner than ours. It has none for
/// strides or half types.
pub(super) fn suits_inner_loop(tensor: &impl StridedTensor) -> bool {
    matches!(tensor.dtype(), DType::F32 | DType::F64)
        && tensor.address().is_some()
        && tensor.shape().num_elements() < FEWEST_UNCACHED
}

/// The memory of a tensor that is not empty, from its first element on, and its strides.
pub(super) fn lend<T: Strided + Element>(
    tensor: &impl StridedTensor,
) -> Option<(Values<'_, T>, Vec<isize>)> {
    match tensor.dtype() {
        DType::F16 => {
            let (values, strides) = tensor.memory::<f16>()?;
            Some((Values::Half(HalfType::F16, cast_slice(values)), strides))
        }
        DType::BF16 => {
            let (values, strides) = tensor.memory::<bf16>()?;
            Some((Values::Half(HalfType::Bf16, cast_slice(values)), strides))
        }
        _ => tensor.memory().map(|(values, strides)| (Values::Full(values), strides)),
    }
}

/// `tensor`, broadcast to `shape`, unless some axis is flipped.
pub(super) fn view<'a, T: Strided + Element>(
    tensor: &'a impl StridedTensor,
    shape: &[usize],
) -> Option<View<'a, T>> {
    let (values, strides) = lend(tensor)?;
    let stride = |(&len, stride)| if len == 1 { Some(0) } else { usize::try_from(stride).ok() };
    let strides: Option<Vec<_>> = tensor.shape().iter().zip(strides).map(stride).collect();
    Some(View::new(values, shape, &strides?))
}

/// A copy of `tensor` in another `shape`, unless it is in row-major order and needs none.
pub(super) fn reshape<Host: StridedTensor>(tensor: &Host, shape: &Shape) -> Option<Host> {
    if tensor.address().is_some() || !is_large(shape) {
        return None;
    }
    let own_shape = tensor.shape();
    if own_shape.num_elements() != shape.num_elements() {
        return None;
    }
    computed_in!(tensor.dtype(), |T| {
        let view = view::<T>(tensor, &own_shape)?;
        let unused = View::repeated(&0.0, shape.num_elements());
        let copy = timed("Copy", || T::map(&Context::current(), Function::COPY, &view, &unused));
        Some(adopt_floats(copy, shape))
    })
}

/// `tensor`, in row-major order if our kernels can make it so. The inner backends copy a permuted
/// or sliced tensor one element at a time.
pub(super) fn dense<Host: StridedTensor>(tensor: &Host) -> Host {
    reshape(tensor, &tensor.shape()).unwrap_or_else(|| tensor.clone())
}

/// Makes `tensors` [`dense`], and then leaves the call to the inner backend.
pub(super) fn prepare<'a, Host: StridedTensor + 'a>(
    tensors: impl IntoIterator<Item = &'a mut Host>,
) -> Option<Host> {
    for tensor in tensors {
        *tensor = dense(tensor);
    }
    None
}
