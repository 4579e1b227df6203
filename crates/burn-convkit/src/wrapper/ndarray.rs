//! `NdArray` inside the wrapper.

use burn::backend::ndarray::{
    FloatNdArrayElement, IntNdArrayElement, NdArray, NdArrayTensor, QuantElement, SharedArray,
};
use burn::tensor::{Element, IntDType};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use convkit_cpu::WeightMemory;

use super::inner::{Inner, StridedTensor};

impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> Inner for NdArray<E, I, Q>
where
    NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
{
    fn pool_index_dtype() -> IntDType {
        I::dtype().into()
    }
}

/// Evaluates `$body` for the storage of either float type. Burn does not export the storage's type.
macro_rules! with_floats {
    ($tensor:expr, |$storage:ident| $body:expr) => {
        match $tensor {
            NdArrayTensor::F32($storage) => $body,
            NdArrayTensor::F64($storage) => $body,
            _ => None,
        }
    };
}

impl StridedTensor for NdArrayTensor {
    /// It lends a permuted tensor, but not one with gaps.
    fn memory<T: Element + Pod>(&self) -> Option<(&[T], Vec<isize>)> {
        with_floats!(self, |storage| {
            let view = storage.view();
            let values = view.to_slice_memory_order()?;
            (values.as_ptr() == view.as_ptr())
                .then(|| (cast_slice(values), view.strides().to_vec()))
        })
    }

    fn unshared<T: Element + Pod>(&mut self) -> Option<&mut [T]> {
        with_floats!(self, |storage| {
            let unshared = storage.is_unique().then_some(storage)?;
            unshared.ensure_owned().as_slice_mut().map(cast_slice_mut)
        })
    }

    /// Its arrays have no weak references.
    fn weight_memory(&self) -> Option<WeightMemory> {
        None
    }
}
