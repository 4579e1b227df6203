//! What a norm multiplies deviations by.

/// `1 / sqrt(variance + epsilon)`, or NaN where the squares overflowed. A factor of 0 would pass for
/// a set of equal values.
pub(crate) fn norm_factor(variance: f64, epsilon: f64) -> f64 {
    if variance == f64::INFINITY { f64::NAN } else { (variance + epsilon).sqrt().recip() }
}
