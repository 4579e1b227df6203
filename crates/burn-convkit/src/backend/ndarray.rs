//! `NdArray` on the CPU kernels.

use std::borrow::Cow;

use burn::backend::ndarray::{
    FloatNdArrayElement, IntNdArrayElement, NdArray, NdArrayTensor, QuantElement, SharedArray,
};
use burn::tensor::{Element, TensorData, TensorMetadata};
use bytemuck::Pod;
use convkit_geometry::Op;
use convkit_geometry::plan::Choices;

use super::cpu;
use super::extension::ConvkitBackend;
use super::host::HostTensor;
use super::memo::Memo;
use crate::operands::Tensors;

impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> ConvkitBackend
    for NdArray<E, I, Q>
where
    NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
{
    const CONVKIT_CHOICES: Choices = convkit_cpu::CHOICES;

    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        cpu::run::<Self>(op, inputs, None)
    }

    fn convkit_run_with_memo(op: &Op, inputs: Tensors<Self>, memo: &Memo) -> Tensors<Self> {
        cpu::run::<Self>(op, inputs, Some(memo))
    }
}

/// Forwards a storage to [`borrow_or_copy`]. Burn exports neither its type nor that of its view.
macro_rules! values_of {
    ($storage:ident) => {
        // Through a view, because `into_shared` would copy memory-mapped weights.
        borrow_or_copy($storage.view().to_slice(), || {
            $storage.view().as_standard_layout().into_owned().into_raw_vec_and_offset().0
        })
    };
}

impl HostTensor for NdArrayTensor {
    fn values<T: Element + Pod>(&self) -> Cow<'_, [T]> {
        match self {
            Self::F32(storage) => values_of!(storage),
            Self::F64(storage) => values_of!(storage),
            Self::I32(storage) => values_of!(storage),
            Self::I64(storage) => values_of!(storage),
            other => unreachable!("no kernel takes a tensor of {}", other.dtype().name()),
        }
    }

    fn address(&self) -> Option<usize> {
        match self {
            Self::F32(storage) => storage.view().to_slice().map(|values| values.as_ptr().addr()),
            Self::F64(storage) => storage.view().to_slice().map(|values| values.as_ptr().addr()),
            _ => None,
        }
    }

    fn adopt(data: TensorData) -> Self {
        Self::from_data(data)
    }
}

/// `Stored` and `T` are the same type, which the compiler cannot see.
fn borrow_or_copy<Stored: Pod, T: Pod>(
    row_major: Option<&[Stored]>,
    copy: impl FnOnce() -> Vec<Stored>,
) -> Cow<'_, [T]> {
    match row_major {
        Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
        None => Cow::Owned(bytemuck::cast_vec(copy())),
    }
}
