//! Flex's tensors as slices.

use std::borrow::Cow;

use burn::backend::flex::{Flex, FlexTensor};
use burn::tensor::TensorData;

use super::cpu::{Element, Host};

impl Host for Flex {
    fn values<T: Element>(tensor: &FlexTensor) -> Cow<'_, [T]> {
        // An empty buffer need not be aligned for `T`.
        if tensor.layout().num_elements() == 0 {
            return Cow::Borrowed(&[]);
        }
        match tensor.as_slice() {
            Some(values) => Cow::Borrowed(values),
            None => Cow::Owned(
                tensor
                    .to_contiguous()
                    .into_data()
                    .into_vec()
                    .expect("a tensor of the kernel's type"),
            ),
        }
    }

    fn adopt(data: TensorData) -> FlexTensor {
        FlexTensor::from_data(data)
    }
}
