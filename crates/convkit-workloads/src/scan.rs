//! The voxels of the sparse workloads.

use fastrand::Rng;
use serde::Deserialize;

/// A voxel is its batch index, then x, y and z.
pub const COLUMNS: usize = 4;
/// About as many as an aerial survey's tile has.
const SURVEY_VOXELS: usize = 380_000;
/// About as many as one sweep of a car's lidar has.
const SWEEP_VOXELS: usize = 28_000;

/// Which voxels a workload runs on.
#[derive(Deserialize)]
pub struct Scan {
    /// Its tensor's name in a file of scans.
    #[serde(rename = "scan")]
    pub name: String,
    /// Generates a scan of about this many voxels, even if there is a file of scans.
    pub voxels: Option<usize>,
}

impl Scan {
    /// A stand-in of about the scan's size, with [`COLUMNS`] numbers for each voxel.
    pub fn generated(&self) -> Vec<i32> {
        let usual = if self.name == "survey" { SURVEY_VOXELS } else { SWEEP_VOXELS };
        generate(self.voxels.unwrap_or(usual))
    }
}

/// Rough, rolling ground with gaps, in the order that a scanner sweeps it.
fn generate(voxels: usize) -> Vec<i32> {
    const FILLED: f64 = 0.7;
    let mut rng = Rng::with_seed(0);
    let side = (voxels as f64 / FILLED).sqrt() as i32;
    let mut coordinates = Vec::new();
    for (x, y) in (0..side).flat_map(|y| (0..side).map(move |x| (x, y))) {
        if rng.f64() < FILLED {
            let height =
                20.0 * (f64::from(x) / 47.0).sin() * (f64::from(y) / 31.0).cos() + 1.5 * rng.f64();
            coordinates.extend([0, x, y, height.floor() as i32]);
        }
    }
    coordinates
}
