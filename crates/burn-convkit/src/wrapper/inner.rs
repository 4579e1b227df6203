//! What the wrapper needs of the backend inside it.

use burn::tensor::backend::BackendTypes;
use burn::tensor::{Element, IntDType, TensorMetadata};
use bytemuck::Pod;
use convkit_cpu::WeightMemory;

use crate::backend::ConvkitBackend;
use crate::backend::host::HostTensor;

/// `Flex` or `NdArray`.
#[diagnostic::on_unimplemented(
    message = "`Convkit` wraps `Flex` or `NdArray`, but not `{Self}`",
    note = "`Autodiff` goes outside: `Autodiff<Convkit<Flex>>`",
    note = "burn-convkit needs its feature `flex` or `ndarray`, and the project must use Burn 0.21"
)]
pub trait Inner:
    ConvkitBackend + BackendTypes<FloatTensorPrimitive: StridedTensor, IntTensorPrimitive: HostTensor>
{
    /// The type of the indices that its own max pool gives.
    fn pool_index_dtype() -> IntDType;
}

/// A tensor of floats whose memory can be seen as it lies. Any `T` must be its element type.
pub trait StridedTensor: HostTensor + TensorMetadata {
    /// The memory from its first element on, and its strides, if the backend can lend them.
    fn memory<T: Element + Pod>(&self) -> Option<(&[T], Vec<isize>)>;

    /// Its values, if they are in row-major order and no other tensor shares them.
    fn unshared<T: Element + Pod>(&mut self) -> Option<&mut [T]>;

    /// What tells whether a later weight is this one, unchanged.
    fn weight_memory(&self) -> Option<WeightMemory>;
}
