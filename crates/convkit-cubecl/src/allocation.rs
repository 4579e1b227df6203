//! The buffers that a plan needs besides its operands.

use cubecl::ir::StorageType;

use crate::types::U32;

/// What a buffer is for. The promise on memory covers only scratch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    Scratch,
    PackedWeight,
    /// Uploaded once, and kept as long as the map.
    KernelMap,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Allocation {
    pub purpose: Purpose,
    pub len: usize,
    pub element: StorageType,
}

impl Allocation {
    pub(crate) fn scratch(len: usize, element: StorageType) -> Self {
        Self { purpose: Purpose::Scratch, len, element }
    }

    pub(crate) fn packed_weight(len: usize, element: StorageType) -> Self {
        Self { purpose: Purpose::PackedWeight, len, element }
    }

    pub(crate) fn kernel_map(len: usize) -> Self {
        Self { purpose: Purpose::KernelMap, len, element: U32 }
    }
}

/// The bytes of those `allocations` that have this `purpose`.
pub(crate) fn bytes_for(purpose: Purpose, allocations: &[Allocation]) -> usize {
    let matching = allocations.iter().filter(|allocation| allocation.purpose == purpose);
    matching.map(|allocation| allocation.len * allocation.element.size()).sum()
}
