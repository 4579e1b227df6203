//! The types of what buffers hold.

use convkit_geometry::operator::Kind;
use cubecl::ir::{ElemType, FloatKind, IntKind, StorageType, UIntKind};

/// Of row numbers and lengths that only the kernels see.
pub(crate) const U32: StorageType = StorageType::Scalar(ElemType::UInt(UIntKind::U32));

/// The type of an operand of this `kind`, in a call on tensors of `element`.
pub(crate) fn storage_type(kind: Kind, element: StorageType) -> StorageType {
    match kind {
        Kind::Element => element,
        Kind::Wide => accumulator(element),
        Kind::Index => ElemType::Int(IntKind::I32).into(),
    }
}

/// What sums of `element` are kept in: never narrower than f32.
pub(crate) fn accumulator(element: StorageType) -> StorageType {
    if element.size() > size_of::<f32>() { element } else { float(FloatKind::F32) }
}

pub(crate) fn float(kind: FloatKind) -> StorageType {
    ElemType::Float(kind).into()
}
