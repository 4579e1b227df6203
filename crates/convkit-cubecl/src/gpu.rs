//! What a launch needs: a device's client, and buffers of known lengths.

// Only on Burn 0.21.
use std::any::TypeId;
use std::hash::{DefaultHasher, Hash, Hasher};

use convkit_geometry::operator::Spec;
// Only on Burn 0.21.
use cubecl::device::Device;
use cubecl::prelude::*;
use cubecl::server::Handle;

use crate::error::ShortBuffer;
use crate::types::{U32, accumulator, storage_type};

/// One device, for tensors of one type.
pub(crate) struct Gpu<R: Runtime> {
    pub client: ComputeClient<R>,
    /// Tells devices apart, for what is uploaded once and kept.
    pub key: u64,
    pub element: StorageType,
    pub accumulator: StorageType,
}

/// A buffer known to hold `len` elements of `element`.
#[derive(Clone)]
pub(crate) struct Buffer {
    handle: Handle,
    len: usize,
    element: StorageType,
}

impl<R: Runtime> Gpu<R> {
    pub(crate) fn new(device: &R::Device, element: StorageType) -> Self {
        let mut hasher = DefaultHasher::new();
        // Only on Burn 0.21.
        (TypeId::of::<R>(), device.to_id()).hash(&mut hasher);
        // On Burn 0.22: device.hash(&mut hasher);
        let key = hasher.finish();
        Self { client: R::client(device), key, element, accumulator: accumulator(element) }
    }

    pub(crate) fn input(
        &self,
        name: &'static str,
        spec: &Spec,
        handle: Handle,
    ) -> Result<Buffer, ShortBuffer> {
        let len = spec.len();
        let element = storage_type(spec.kind, self.element);
        let bytes = handle.size_in_used();
        if bytes < len as u64 * element.size() as u64 {
            return Err(ShortBuffer { name, len, bytes });
        }
        Ok(if len == 0 { self.empty(0, element) } else { Buffer { handle, len, element } })
    }

    pub(crate) fn output(&self, spec: &Spec) -> Buffer {
        self.empty(spec.len(), storage_type(spec.kind, self.element))
    }

    /// `values` must not be empty.
    pub(crate) fn upload(&self, values: &[u32]) -> Buffer {
        let handle = self.client.create_from_slice(u32::as_bytes(values));
        Buffer { handle, len: values.len(), element: U32 }
    }

    pub(crate) fn empty(&self, len: usize, element: StorageType) -> Buffer {
        // A buffer of no bytes cannot be bound.
        Buffer { handle: self.client.empty(len.max(1) * element.size()), len, element }
    }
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
        let handle = self.handle.clone();
        // CubeCL 0.11 ignores the stated length, and gives a kernel that of the handle.
        // On Burn 0.22: let spare = handle.size_in_used() - (self.len * self.element.size()) as u64;
        // On Burn 0.22: let handle = handle.offset_end(spare);
        // SAFETY: every constructor makes sure that the handle holds `len` elements.
        unsafe { ArrayArg::from_raw_parts(handle, self.len) }
    }
}
