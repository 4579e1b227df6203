//! `Flex` on the CPU kernels.

use std::borrow::Cow;

use burn::backend::flex::{Flex, FlexTensor};
use burn::tensor::{Element, TensorData};
use bytemuck::Pod;
use convkit_geometry::Op;
use convkit_geometry::plan::Choices;

use super::cpu;
use super::extension::ConvkitBackend;
use super::host::HostTensor;
use super::memo::Memo;
use crate::operands::Tensors;

impl ConvkitBackend for Flex {
    const CONVKIT_CHOICES: Choices = convkit_cpu::CHOICES;

    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        cpu::run::<Self>(op, inputs, None)
    }

    fn convkit_run_with_memo(op: &Op, inputs: Tensors<Self>, memo: &Memo) -> Tensors<Self> {
        cpu::run::<Self>(op, inputs, Some(memo))
    }
}

impl HostTensor for FlexTensor {
    fn values<T: Element + Pod>(&self) -> Cow<'_, [T]> {
        // An empty buffer need not be aligned for `T`.
        if self.layout().num_elements() == 0 {
            return Cow::Borrowed(&[]);
        }
        if let Some(values) = self.as_slice() {
            return Cow::Borrowed(values);
        }
        let dense = self.to_contiguous().into_data();
        Cow::Owned(dense.into_vec().expect("a tensor of the kernel's type"))
    }

    fn address(&self) -> Option<usize> {
        self.layout()
            .contiguous_offsets()
            .map(|(start, _)| self.bytes().as_ptr().addr() + start * self.dtype().size())
    }

    fn adopt(data: TensorData) -> Self {
        Self::from_data(data)
    }
}
