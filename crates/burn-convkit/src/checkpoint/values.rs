//! Whether a saved tensor's bytes can become one of the module's tensors.

use burn::tensor::{DType, TensorData};

use super::error::LoadErrorKind;

/// The bytes must be as many as the shape says, of the kind that is `needed`, and within its range.
pub(super) fn check(
    bytes: &[u8],
    shape: &[usize],
    saved: DType,
    needed: DType,
) -> Result<(), LoadErrorKind> {
    if Kind::of(saved) != Kind::of(needed) {
        return Err(LoadErrorKind::WrongType { saved, needed });
    }
    check_length(bytes, shape, saved)?;
    if Kind::of(saved) == Kind::Integer {
        check_range(bytes, saved, needed)?;
    }
    Ok(())
}

/// A file may hold any byte where Rust allows only 0 and 1.
pub(super) fn with_valid_booleans(data: TensorData) -> TensorData {
    let DType::Bool(_) = data.dtype else { return data };
    let entries = data.as_bytes().chunks_exact(data.dtype.size());
    let values: Vec<bool> = entries.map(|entry| entry.iter().any(|&byte| byte != 0)).collect();
    TensorData::new(values, data.shape.clone())
}

pub(super) fn is_quantized(dtype: DType) -> bool {
    matches!(dtype, DType::QFloat(_))
}

#[derive(PartialEq, Eq)]
enum Kind {
    Float,
    Integer,
    Boolean,
}

impl Kind {
    fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool(_) => Self::Boolean,
            _ if dtype.is_int() || dtype.is_uint() => Self::Integer,
            _ => Self::Float,
        }
    }
}

fn check_length(bytes: &[u8], shape: &[usize], dtype: DType) -> Result<(), LoadErrorKind> {
    let needed = shape.iter().try_fold(dtype.size(), |len, &size| len.checked_mul(size));
    // Quantised values are packed and followed by their scales, in a way that is Burn's to check.
    if needed == Some(bytes.len()) || is_quantized(dtype) {
        return Ok(());
    }
    Err(LoadErrorKind::unreadable(format!(
        "its {} bytes are not {shape:?} values of {}",
        bytes.len(),
        dtype.name()
    )))
}

fn check_range(bytes: &[u8], saved: DType, needed: DType) -> Result<(), LoadErrorKind> {
    let count = 1i128 << (8 * needed.size());
    let range = if needed.is_uint() { 0..count } else { -count / 2..count / 2 };
    let mut values = bytes.chunks_exact(saved.size()).map(|bytes| integer(bytes, saved));
    match values.find(|value| !range.contains(value)) {
        Some(value) => Err(LoadErrorKind::OutOfRange { value, needed }),
        None => Ok(()),
    }
}

fn integer(little_endian: &[u8], dtype: DType) -> i128 {
    let is_negative = !dtype.is_uint() && little_endian.last().is_some_and(|&top| top >= 0x80);
    let mut wide = [if is_negative { 0xff } else { 0 }; 16];
    wide[..little_endian.len()].copy_from_slice(little_endian);
    i128::from_le_bytes(wide)
}
