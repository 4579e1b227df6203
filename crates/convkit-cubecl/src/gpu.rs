//! A device and a number type to compute in.

use std::any::TypeId;
use std::hash::{DefaultHasher, Hash, Hasher};

use cubecl::device::Device;
use cubecl::ir::{ElemType, FloatKind, UIntKind};
use cubecl::prelude::*;
use cubecl::server::Handle;

/// Kernels index with 32 bits, and need room to step past the end.
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// Why a kernel cannot run.
#[derive(Debug, thiserror::Error)]
pub enum GpuError {
    /// The device lacks the number type.
    #[error("this device cannot compute in {0}")]
    UnsupportedType(StorageType),
    /// A tensor passes the device's buffer size or the kernels' index range.
    #[error("a tensor of {len} elements is needed, but this device holds at most {limit} in one")]
    TooLarge {
        /// Elements in the tensor.
        len: usize,
        /// The most that would fit.
        limit: usize,
    },
    /// A buffer is shorter than its shape.
    #[error("a buffer of {bytes} bytes cannot hold {len} elements")]
    ShortBuffer {
        /// Size of the buffer.
        bytes: u64,
        /// Elements in its shape.
        len: usize,
    },
}

/// Launches kernels on one device, for tensors of one type.
pub struct Gpu<R: Runtime> {
    pub(crate) client: ComputeClient<R>,
    /// Tells devices apart, for what is uploaded once and kept.
    pub(crate) device: u64,
    pub(crate) element: StorageType,
    /// What sums are kept in: never narrower than f32.
    pub(crate) accumulator: StorageType,
}

/// A buffer known to hold `len` elements of `element`.
#[derive(Clone)]
pub(crate) struct Buffer {
    handle: Handle,
    len: usize,
    element: StorageType,
}

impl<R: Runtime> Gpu<R> {
    /// Fails if the device lacks `element`.
    pub fn new(device: &R::Device, element: StorageType) -> Result<Self, GpuError> {
        let client = R::client(device);
        let id = device.to_id();
        if !client.properties().supports_type(element) {
            return Err(GpuError::UnsupportedType(element));
        }
        let accumulator =
            if element.size() > 4 { element } else { ElemType::Float(FloatKind::F32).into() };
        let mut hasher = DefaultHasher::new();
        (TypeId::of::<R>(), id).hash(&mut hasher);
        Ok(Self { client, device: hasher.finish(), element, accumulator })
    }

    /// For tensors of the accumulator's type.
    pub(crate) fn widened(&self) -> Self {
        Self { client: self.client.clone(), element: self.accumulator, ..*self }
    }

    /// Fails if a tensor of `len` elements is too large for the device or the kernels.
    pub(crate) fn check_len(&self, len: usize) -> Result<(), GpuError> {
        let page = self.client.properties().memory.max_page_size / self.element.size() as u64;
        let limit = page.min(MAX_ELEMENTS as u64) as usize;
        if len > limit { Err(GpuError::TooLarge { len, limit }) } else { Ok(()) }
    }

    pub(crate) fn operand(&self, handle: &Handle, len: usize) -> Result<Buffer, GpuError> {
        self.check_len(len)?;
        match handle.size_in_used() {
            bytes if bytes < (len * self.element.size()) as u64 => {
                Err(GpuError::ShortBuffer { bytes, len })
            }
            _ if len == 0 => Ok(self.empty(0, self.element)),
            _ => Ok(Buffer { handle: handle.clone(), len, element: self.element }),
        }
    }

    /// `indices` must not be empty.
    pub(crate) fn upload(&self, indices: &[u32]) -> Buffer {
        Buffer {
            handle: self.client.create_from_slice(u32::as_bytes(indices)),
            len: indices.len(),
            element: index_type(),
        }
    }

    pub(crate) fn empty(&self, len: usize, element: StorageType) -> Buffer {
        // A buffer of no bytes cannot be bound.
        Buffer { handle: self.client.empty(len.max(1) * element.size()), len, element }
    }
}

pub(crate) fn index_type() -> StorageType {
    ElemType::UInt(UIntKind::U32).into()
}

impl Buffer {
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn element(&self) -> StorageType {
        self.element
    }

    pub(crate) fn into_handle(self) -> Handle {
        self.handle
    }

    #[allow(unsafe_code)]
    pub(crate) fn arg<R: Runtime>(&self) -> ArrayArg<R> {
        // SAFETY: every constructor makes sure that the handle holds `len` elements.
        unsafe { ArrayArg::from_raw_parts(self.handle.clone(), self.len) }
    }
}
