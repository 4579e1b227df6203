//! Reads and writes NIfTI-1 volumes.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use convkit_harness::replace_file;
use flate2::read::MultiGzDecoder;
use ndarray::{Array4, Axis, ShapeBuilder};
use nifti::writer::WriterOptions;
use nifti::{InMemNiftiVolume, IntoNdArray, NiftiHeader, NiftiType};

use crate::scan::{Labels, Scan};

const HEADER_BYTES: usize = 352;

/// The file's name without `.nii` or `.nii.gz`; nothing for other files.
pub fn volume_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let extension = [".nii", ".nii.gz"]
        .into_iter()
        .find(|extension| name.to_ascii_lowercase().ends_with(extension))?;
    Some(name[..name.len() - extension.len()].to_owned())
}

/// NaN, which many tools write outside a mask, is read as 0.
pub fn read_scan(path: &Path) -> Result<(Scan, NiftiHeader)> {
    let (mut values, header) = read(path)?;
    ensure!(
        !values.iter().any(|value| value.is_infinite()),
        "{} holds an infinite value",
        path.display()
    );
    values.mapv_inplace(|value| if value.is_nan() { 0.0 } else { value });
    Ok((Scan::new(values), header))
}

pub fn read_labels(path: &Path) -> Result<Labels> {
    let (values, _) = read(path)?;
    ensure!(
        values.dim().0 == 1,
        "{} has {} volumes; labels must be one",
        path.display(),
        values.dim().0
    );
    // Scaled storage leaves whole numbers a little off.
    let is_class =
        |value: f64| (value - value.round()).abs() < 0.05 && (0.0..=255.0).contains(&value.round());
    if let Some(value) = values.iter().find(|&&value| !is_class(value)) {
        bail!(
            "{} holds the label {value}; labels must be whole numbers from 0 to 255",
            path.display()
        );
    }
    Ok(values.index_axis(Axis(0), 0).mapv(|value| value.round() as u8))
}

/// With the voxel size and orientation of `scan`.
pub fn write_labels(path: &Path, labels: &Labels, scan: &NiftiHeader) -> Result<()> {
    const LABEL_INTENT: i16 = 1002;
    let header =
        NiftiHeader { intent_code: LABEL_INTENT, cal_min: 0.0, cal_max: 0.0, ..scan.clone() };
    replace_file(path, |staged| {
        // The writer picks the format by a name in lower case, and changes any other.
        let compressed =
            staged.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"));
        let plain = staged.with_file_name(if compressed { "labels.nii.gz" } else { "labels.nii" });
        WriterOptions::new(&plain).reference_header(&header).write_nifti(labels)?;
        Ok(std::fs::rename(plain, staged)?)
    })
}

/// `[channel, x, y, z]`, scaled as the header says.
fn read(path: &Path) -> Result<(Array4<f64>, NiftiHeader)> {
    let decode = || -> Result<_> {
        // Not through the crate's file reader, which ignores a gap between the header and the voxels.
        let bytes = unzipped(std::fs::read(path)?)?;
        let mut header = NiftiHeader::from_reader(&bytes[..])?;
        let voxels = bytes
            .get((header.vox_offset as usize).max(HEADER_BYTES)..)
            .context("it ends before its voxels")?;
        let kind = header.data_type()?;
        use NiftiType::{Complex64, Complex128, Complex256, Float128, Rgb24, Rgba32};
        ensure!(
            !matches!(kind, Complex64 | Complex128 | Complex256 | Float128 | Rgb24 | Rgba32),
            "{kind:?} voxels are not intensities"
        );
        // Writers mark "not scaled" by NaN as well as by 0.
        for factor in [&mut header.scl_slope, &mut header.scl_inter] {
            *factor = if factor.is_finite() { *factor } else { 0.0 };
        }
        let values = InMemNiftiVolume::from_reader(voxels, &header)?.into_ndarray::<f64>()?;
        let &[x, y, z, ref rest @ ..] = values.shape() else {
            bail!("it has {} axes; a volume needs 3", values.ndim())
        };
        let shape = (x, y, z, rest.iter().product());
        let values = Array4::from_shape_vec(shape.f(), values.t().iter().copied().collect())?;
        Ok((values.permuted_axes([3, 0, 1, 2]), header))
    };
    decode().with_context(|| format!("cannot read {} as a NIfTI-1 volume", path.display()))
}

fn unzipped(bytes: Vec<u8>) -> std::io::Result<Vec<u8>> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain).map(|_| plain)
}

#[test]
fn voxels_start_at_the_offset_that_the_header_gives() {
    const OFFSET_FIELD: std::ops::Range<usize> = 108..112;
    let folder = tempfile::tempdir().unwrap();
    let (path, labels) = (
        folder.path().join("LABELS.NII"),
        Labels::from_shape_fn([2, 3, 4], |(x, y, z)| (x + 2 * y + 6 * z) as u8),
    );
    write_labels(&path, &labels, &NiftiHeader::default()).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[OFFSET_FIELD].copy_from_slice(&400f32.to_ne_bytes());
    bytes.splice(HEADER_BYTES..HEADER_BYTES, [0; 400 - HEADER_BYTES]);
    std::fs::write(&path, bytes).unwrap();
    assert_eq!(read_labels(&path).unwrap(), labels);
}
