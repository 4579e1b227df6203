//! Why an operator cannot be planned or run.

use cubecl::ir::StorageType;

/// Why there is no plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    /// The device lacks the number type.
    #[error("this device cannot compute in {0}")]
    Type(StorageType),
    /// A tensor passes the device's buffer size or the kernels' index range.
    #[error("a tensor of {len} elements is needed, but this device holds at most {limit} in one")]
    TooLarge {
        /// Elements in the tensor.
        len: usize,
        /// The most that would fit.
        limit: usize,
    },
    /// The forced kernel does not exist, or does not suit the operator or its shape.
    #[error("the kernel {kernel} cannot compute this {operator}")]
    Forced {
        /// The name that was forced.
        kernel: &'static str,
        /// The operator's name.
        operator: &'static str,
    },
}

/// An input's buffer is shorter than its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the {name} has {len} elements, which its buffer of {bytes} bytes cannot hold")]
pub struct ShortBuffer {
    /// The input's name.
    pub name: &'static str,
    /// Elements in its shape.
    pub len: usize,
    /// Size of the buffer.
    pub bytes: u64,
}
