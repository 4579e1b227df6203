//! Tests for NaN and infinity that survive a shader compiler, which may assume that neither exists.

use cubecl::prelude::*;

use crate::argument::kernel_argument;

kernel_argument! {
    /// Passed at run time, so that the compiler cannot know them. WGSL has no literal for either.
    NonFinite as NonFiniteLaunch {
        infinity: f32,
        nan: f32,
    }
}

impl NonFinite {
    pub(crate) const VALUES: Self = Self { infinity: f32::INFINITY, nan: f32::NAN };
}

/// `value` if it is finite, and NaN if not.
#[cube]
pub(crate) fn finite_or_nan<A: Float>(value: A, non_finite: NonFinite) -> A {
    select(value.abs() < A::cast_from(non_finite.infinity), value, A::cast_from(non_finite.nan))
}

/// Looks at the bits, since `value != value` may be compiled to `false`.
#[cube]
pub(crate) fn is_nan<A: Float>(value: A) -> bool {
    u32::reinterpret(f32::cast_from(value)) & 0x7fff_ffff > 0x7f80_0000
}
