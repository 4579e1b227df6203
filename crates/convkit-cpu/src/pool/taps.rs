//! The forward kernels hold the numbers of taps as floats, in the lanes beside their values.

use convkit_geometry::pool::NO_TAP;

use crate::float::Float;
use crate::output::Region;

/// Writes `taps` as one `row` of indices.
#[inline(always)]
pub(super) fn write_taps<T: Float>(region: &mut Region<i32>, row: usize, taps: &[T]) {
    for (index, &tap) in region.fill(row, 0..taps.len(), NO_TAP).iter_mut().zip(taps) {
        *index = whole_number(tap.into());
    }
}

/// As `value as i32`, which saturates and is therefore not vectorised.
#[inline(always)]
fn whole_number(value: f64) -> i32 {
    /// Adding it leaves a whole number in the low bits.
    const ROUNDER: f64 = (3u64 << 51) as f64;
    (value + ROUNDER).to_bits() as i32
}
