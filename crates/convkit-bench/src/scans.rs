//! The voxels of the sparse workloads: generated, read from a file, or written to one.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use convkit_workloads::scan::{COLUMNS, Scan};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

/// [`COLUMNS`] numbers for each voxel.
pub fn coordinates(scan: &Scan, file: Option<&Path>) -> Result<Vec<i32>> {
    match file.filter(|_| scan.voxels.is_none()) {
        Some(path) => {
            read(path, &scan.name).with_context(|| format!("cannot read {}", path.display()))
        }
        None => Ok(scan.generated()),
    }
}

/// Its tensor's name in a saved file.
fn key(scan: &Scan) -> String {
    match scan.voxels {
        Some(voxels) => format!("{}-{voxels}", scan.name),
        None => scan.name.clone(),
    }
}

/// A safetensors file of the very voxels that these scans have with `--scans source`.
pub fn serialize(scans: &[&Scan], source: Option<&Path>) -> Result<Vec<u8>> {
    let distinct: BTreeMap<_, _> = scans.iter().map(|scan| (key(scan), scan)).collect();
    let mut contents = Vec::new();
    for (key, scan) in distinct {
        let bytes =
            i16_bytes(&coordinates(scan, source)?).with_context(|| format!("scan {key}"))?;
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

#[test]
fn a_saved_file_holds_the_voxels_that_are_timed() {
    let sweep = Scan { name: "lidar".into(), voxels: None };
    let sized = Scan { name: "lidar".into(), voxels: Some(500) };
    let file = serialize(&[&sweep, &sized, &sweep], None).unwrap();
    assert_eq!(parse(&file, "lidar").unwrap(), sweep.generated());
    assert_eq!(parse(&file, "lidar-500").unwrap(), sized.generated());
}

#[test]
fn a_coordinate_beyond_i16_is_not_wrapped() {
    assert!(i16_bytes(&[0, 1, 32_768, 2]).unwrap_err().to_string().contains("32768"));
}
