//! The half types, and their conversion to and from f32.

use bytemuck::{cast_slice, cast_slice_mut};
use half::f16;
use half::slice::HalfFloatSliceExt;

/// A float type of 16 bits. Kernels hold its values as their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HalfType {
    /// With 5 bits of exponent.
    F16,
    /// The upper half of an f32.
    Bf16,
}

/// The bit of an f32 that makes a NaN quiet. With it set, a NaN's upper half is a NaN too.
pub(crate) const QUIET: u32 = 1 << 22;

impl HalfType {
    /// Fills `wide`, which is as long as `bits`.
    #[inline(always)]
    pub(crate) fn widen(self, bits: &[u16], wide: &mut [f32]) {
        match self {
            Self::F16 => cast_slice::<_, f16>(bits).convert_to_f32_slice(wide),
            Self::Bf16 => {
                for (wide, &bits) in wide.iter_mut().zip(bits) {
                    *wide = f32::from_bits(u32::from(bits) << 16);
                }
            }
        }
    }

    /// Fills `bits` with the nearest values, and with the even one on a tie.
    #[inline(always)]
    pub(crate) fn narrow(self, values: &[f32], bits: &mut [u16]) {
        match self {
            Self::F16 => cast_slice_mut::<_, f16>(bits).convert_from_f32_slice(values),
            Self::Bf16 => {
                bits.iter_mut().zip(values).for_each(|(bits, &value)| *bits = to_bf16(value))
            }
        }
    }
}

/// The library's own conversion branches, and so is not vectorised.
#[inline(always)]
fn to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    let bits = if value.is_nan() { bits | QUIET } else { rounded };
    (bits as i32 >> 16) as u16
}
