//! What a norm multiplies deviations by.

use crate::float::Float;

/// `1 / sqrt(variance + epsilon)`, or NaN where the squares overflowed. A factor of 0 would pass for
/// a set of equal values.
pub(crate) fn norm_factor(variance: f64, epsilon: f64) -> f64 {
    if variance == f64::INFINITY { f64::NAN } else { (variance + epsilon).sqrt().recip() }
}

/// As [`norm_factor`], in the tensor's type and without a branch, so that a loop of it is vectorised.
#[inline(always)]
pub(super) fn lane_factor<T: Float>(variance: T, epsilon: T) -> T {
    T::ONE / (variance + epsilon).sqrt() + T::ZERO * variance
}
