//! Devices that exist only as descriptions, so that plans need no adapter.

use convkit_cubecl::{Context, Device};
use cubecl::ir::{ElemType, FloatKind, StorageType};

pub fn float(kind: FloatKind) -> StorageType {
    ElemType::Float(kind).into()
}

/// A device with buffers of any size, and no matrix units.
pub fn context(kind: FloatKind) -> Context {
    Context::new(Device {
        element: float(kind),
        has_element: true,
        buffer_bytes: u64::MAX,
        matrix_units: None,
    })
}
