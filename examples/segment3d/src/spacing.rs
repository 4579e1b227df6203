//! The size of a scan's voxels, and the number that it has at another spacing.

use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use burn::serde::{Deserialize, Serialize};

use crate::orientation::Orientation;
use crate::per_axis::parse_per_axis;

/// More than the step from thick slices to fine pixels, and less than that to another unit.
const LARGEST_FACTOR: f64 = 50.0;
/// Of one channel after resampling: 4 GiB.
const MOST_VOXELS: f64 = (1u64 << 30) as f64;

/// From a voxel to the next along each axis, in millimetres.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "burn::serde", try_from = "[f64; 3]")]
pub struct Spacing([f64; 3]);

impl Spacing {
    /// Along each axis by itself. Nothing if there is none.
    pub fn median(spacings: &[Self]) -> Option<Self> {
        let along = |axis: usize| {
            let mut lengths: Vec<f64> = spacings.iter().map(|spacing| spacing.0[axis]).collect();
            lengths.sort_by(f64::total_cmp);
            // Headers hold f32, whose last digit depends on how a scan was stored.
            format!("{:.4e}", lengths.get(lengths.len() / 2)?).parse().ok()
        };
        Some(Self([along(0)?, along(1)?, along(2)?]))
    }

    /// Of a scan that is turned from the orientation `from` to `to`.
    pub fn turned(self, from: Orientation, to: Orientation) -> Self {
        Self(from.sources(to).map(|source| self.0[source.axis]))
    }
}

/// The size that covers the same space at the spacing `to`. It stays if either spacing is unknown.
pub fn resampled_size(
    size: [usize; 3],
    from: Option<Spacing>,
    to: Option<Spacing>,
) -> Result<[usize; 3]> {
    let (Some(from), Some(to)) = (from, to) else { return Ok(size) };
    let factors = [0, 1, 2].map(|axis| from.0[axis] / to.0[axis]);
    ensure!(
        factors.iter().all(|factor| factor.max(1.0 / factor) <= LARGEST_FACTOR),
        "its voxels of {from} differ from the model's {to} by over {LARGEST_FACTOR} times; \
         correct its header's spacing or unit, or pass --no-resampling"
    );
    let resampled = [0, 1, 2].map(|axis| (size[axis] as f64 * factors[axis]).round().max(1.0));
    ensure!(
        resampled.iter().product::<f64>() <= MOST_VOXELS,
        "at the model's {to} it would be {resampled:?} voxels, more than the limit of {MOST_VOXELS}"
    );
    Ok(resampled.map(|len| len as usize))
}

impl TryFrom<[f64; 3]> for Spacing {
    type Error = Error;

    fn try_from(lengths: [f64; 3]) -> Result<Self> {
        let is_length = |length: &f64| length.is_finite() && *length > 0.0;
        ensure!(
            lengths.iter().all(is_length),
            "the spacing {lengths:?} must be positive and finite"
        );
        Ok(Self(lengths))
    }
}

impl FromStr for Spacing {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_per_axis::<f64>(text)?.try_into()
    }
}

impl std::fmt::Display for Spacing {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [x, y, z] = self.0.map(|length| length as f32);
        write!(formatter, "{x} x {y} x {z} mm")
    }
}
