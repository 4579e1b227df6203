//! `Flex` inside the wrapper.

use std::sync::Arc;

use burn::backend::flex::{Flex, FlexTensor};
use burn::tensor::{Element, IntDType};
use bytemuck::Pod;
use convkit_cpu::WeightMemory;

use super::inner::{Inner, StridedTensor};
use crate::backend::host::HostTensor;

impl Inner for Flex {
    fn pool_index_dtype() -> IntDType {
        IntDType::I64
    }
}

impl StridedTensor for FlexTensor {
    fn memory<T: Element + Pod>(&self) -> Option<(&[T], Vec<isize>)> {
        let layout = self.layout();
        Some((&self.storage()[layout.start_offset()..], layout.strides().to_vec()))
    }

    fn unshared<T: Element + Pod>(&mut self) -> Option<&mut [T]> {
        // A result in a later slice would keep the memory before it alive.
        let (0, end) = self.layout().contiguous_offsets()? else { return None };
        Some(&mut self.try_storage_mut()?[..end])
    }

    fn weight_memory(&self) -> Option<WeightMemory> {
        let owner = Arc::downgrade(&self.data_arc());
        Some(WeightMemory { owner, address: self.address()? })
    }
}
