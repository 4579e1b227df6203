//! NdArray's tensors as slices.

use std::borrow::Cow;

use burn::backend::ndarray::{
    FloatNdArrayElement, IntNdArrayElement, NdArray, NdArrayTensor, QuantElement, SharedArray,
};
use burn::tensor::TensorData;

use super::cpu::{Element, Host};

impl<E: FloatNdArrayElement, I: IntNdArrayElement, Q: QuantElement> Host for NdArray<E, I, Q>
where
    NdArrayTensor: From<SharedArray<E>> + From<SharedArray<I>>,
{
    fn values<T: Element>(tensor: &NdArrayTensor) -> Cow<'_, [T]> {
        // Through a view, because `into_shared` would copy memory-mapped weights.
        macro_rules! values {
            ($storage:ident) => {{
                let view = $storage.view();
                match view.to_slice() {
                    Some(values) => Cow::Borrowed(bytemuck::cast_slice(values)),
                    None => Cow::Owned(bytemuck::cast_vec(
                        view.as_standard_layout().into_owned().into_raw_vec_and_offset().0,
                    )),
                }
            }};
        }
        match tensor {
            NdArrayTensor::F32(storage) => values!(storage),
            NdArrayTensor::F64(storage) => values!(storage),
            _ => unreachable!("NdArray has no other float type"),
        }
    }

    fn adopt(data: TensorData) -> NdArrayTensor {
        NdArrayTensor::from_data(data)
    }
}
