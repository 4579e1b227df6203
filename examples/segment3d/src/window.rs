//! The most of a scan that the network sees at once: a patch in training, a window afterwards.

use std::str::FromStr;

use anyhow::{Error, Result, ensure};
use burn::serde::{Deserialize, Serialize};

use crate::per_axis::parse_per_axis;

/// The network halves each axis twice, so sizes must be multiples of this.
pub const SIZE_UNIT: usize = 4;

/// In voxels along each axis.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(crate = "burn::serde", try_from = "[usize; 3]")]
pub struct Window([usize; 3]);

impl Window {
    /// For a model whose config has none. It was trained on whole scans, so larger is better.
    pub const OF_OLDER_MODELS: Self = Self([128; 3]);

    /// No longer along any axis than a scan of this `size`.
    pub fn within(self, size: [usize; 3]) -> [usize; 3] {
        [0, 1, 2].map(|axis| self.0[axis].min(size[axis]))
    }
}

impl TryFrom<[usize; 3]> for Window {
    type Error = Error;

    fn try_from(size: [usize; 3]) -> Result<Self> {
        ensure!(
            size.iter().all(|&len| len > 0 && len.is_multiple_of(SIZE_UNIT)),
            "each side of the window {size:?} must be a positive multiple of {SIZE_UNIT}"
        );
        Ok(Self(size))
    }
}

impl FromStr for Window {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_per_axis::<usize>(text)?.try_into()
    }
}

impl std::fmt::Display for Window {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let [x, y, z] = self.0;
        write!(formatter, "{x},{y},{z}")
    }
}
