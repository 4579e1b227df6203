//! The voxels of the sparse workloads: generated, read from a file, or written to one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use convkit_reference::Rng;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::Deserialize;

/// A voxel is its batch index, then x, y and z.
pub const COLUMNS: usize = 4;
/// About as many as an aerial survey's tile has.
const SURVEY_VOXELS: usize = 380_000;
/// About as many as one sweep of a car's lidar has.
const SWEEP_VOXELS: usize = 28_000;

#[derive(Deserialize)]
pub struct Scan {
    #[serde(rename = "scan")]
    name: String,
    /// Generates a scan of about this many voxels, even if there is a file of scans.
    voxels: Option<usize>,
}

impl Scan {
    /// [`COLUMNS`] numbers for each voxel.
    pub fn coordinates(&self, file: Option<&Path>) -> Result<Vec<i32>> {
        match (self.voxels, file) {
            (None, Some(path)) => {
                read(path, &self.name).with_context(|| format!("cannot read {}", path.display()))
            }
            (Some(voxels), _) => Ok(generate(voxels)),
            (None, None) if self.name == "survey" => Ok(generate(SURVEY_VOXELS)),
            (None, None) => Ok(generate(SWEEP_VOXELS)),
        }
    }

    /// Its tensor's name in a saved file.
    fn key(&self) -> String {
        match self.voxels {
            Some(voxels) => format!("{}-{voxels}", self.name),
            None => self.name.clone(),
        }
    }
}

/// A safetensors file of the very voxels that these scans have with `--scans source`.
pub fn serialize(scans: &[&Scan], source: Option<&Path>) -> Result<Vec<u8>> {
    let distinct: BTreeMap<_, _> = scans.iter().map(|scan| (scan.key(), scan)).collect();
    let mut contents = Vec::new();
    for (key, scan) in distinct {
        let bytes = i16_bytes(&scan.coordinates(source)?).with_context(|| format!("scan {key}"))?;
        contents.push((key, bytes));
    }
    let mut tensors = Vec::new();
    for (key, bytes) in &contents {
        let voxels = bytes.len() / (COLUMNS * size_of::<i16>());
        tensors.push((key, TensorView::new(Dtype::I16, vec![voxels, COLUMNS], bytes)?));
    }
    Ok(safetensors::serialize(tensors, None)?)
}

fn i16_bytes(coordinates: &[i32]) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for &value in coordinates {
        let narrow = i16::try_from(value)
            .with_context(|| format!("the coordinate {value} does not fit in an i16"))?;
        bytes.extend(narrow.to_le_bytes());
    }
    Ok(bytes)
}

fn read(path: &Path, name: &str) -> Result<Vec<i32>> {
    parse(&std::fs::read(path)?, name)
}

fn parse(file: &[u8], name: &str) -> Result<Vec<i32>> {
    let scan = SafeTensors::deserialize(file)?.tensor(name)?;
    ensure!(
        scan.dtype() == Dtype::I16 && matches!(scan.shape(), [_, COLUMNS]),
        "{name} must be i16 [voxels, {COLUMNS}]"
    );
    Ok(scan.data().as_chunks().0.iter().map(|&value| i16::from_le_bytes(value).into()).collect())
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

#[test]
fn a_saved_file_holds_the_voxels_that_are_timed() {
    let sweep = Scan { name: "lidar".into(), voxels: None };
    let sized = Scan { name: "lidar".into(), voxels: Some(500) };
    let file = serialize(&[&sweep, &sized, &sweep], None).unwrap();
    assert_eq!(parse(&file, "lidar").unwrap(), sweep.coordinates(None).unwrap());
    assert_eq!(parse(&file, "lidar-500").unwrap(), sized.coordinates(None).unwrap());
}

#[test]
fn a_coordinate_beyond_i16_is_not_wrapped() {
    assert!(i16_bytes(&[0, 1, 32_768, 2]).unwrap_err().to_string().contains("32768"));
}
