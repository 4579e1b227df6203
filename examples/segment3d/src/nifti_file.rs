//! Reads and writes NIfTI-1 volumes.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use convkit_harness::save_bytes;
use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use ndarray::{Array4, ShapeBuilder};
use nifti::{Endianness, InMemNiftiVolume, IntoNdArray, NiftiHeader, NiftiType};

use crate::file_names::VolumeFiles;
use crate::grid::Grid;
use crate::scan::Labels;

const HEADER_BYTES: usize = 348;
/// In a single file, four bytes about extensions follow the header.
const FIRST_VOXEL: usize = HEADER_BYTES + 4;
const NIFTI_2_HEADER_BYTES: u32 = 540;

/// Where the header's fields start, by their names in the standard.
mod field {
    pub const DIM: usize = 40;
    pub const INTENT_CODE: usize = 68;
    pub const DATATYPE: usize = 70;
    pub const BITPIX: usize = 72;
    pub const VOX_OFFSET: usize = 108;
    pub const SCL_SLOPE: usize = 112;
    pub const SCL_INTER: usize = 116;
    pub const CAL_MAX: usize = 124;
    pub const CAL_MIN: usize = 128;
    pub const QFORM_CODE: usize = 252;
    pub const MAGIC: usize = 344;
}

pub struct Volume {
    pub path: PathBuf,
    /// `[channel, x, y, z]` as stored, scaled as the header says.
    pub values: Array4<f64>,
    pub header: Header,
}

pub struct Header {
    fields: NiftiHeader,
    bytes: [u8; HEADER_BYTES],
}

impl Volume {
    pub fn channels(&self) -> usize {
        self.values.dim().0
    }

    /// Nothing if the header does not say where the voxels lie.
    pub fn grid(&self) -> Option<Grid> {
        Grid::of(&self.header.fields)
    }

    /// Why an affine in the header was passed over, if one was.
    pub fn affine_fault(&self) -> Option<String> {
        Grid::fault(&self.header.fields)
    }
}

/// NaN, which many tools write outside a mask, is read as 0.
pub fn read_intensities(files: &VolumeFiles) -> Result<Volume> {
    let mut volume = read(files)?;
    ensure!(
        !volume.values.iter().any(|value| value.is_infinite()),
        "{} holds an infinite value",
        files.path.display()
    );
    volume.values.mapv_inplace(|value| if value.is_nan() { 0.0 } else { value });
    Ok(volume)
}

/// One channel of whole numbers from 0 to 255.
pub fn read_labels(files: &VolumeFiles) -> Result<Volume> {
    let mut volume = read(files)?;
    let name = files.path.display();
    ensure!(volume.channels() == 1, "{name} has {} volumes; labels must be one", volume.channels());
    // Scaled storage leaves whole numbers a little off.
    let is_class =
        |value: f64| (value - value.round()).abs() < 0.05 && (0.0..=255.0).contains(&value.round());
    if let Some(value) = volume.values.iter().find(|&&value| !is_class(value)) {
        bail!("{name} holds the label {value}; labels must be whole numbers from 0 to 255");
    }
    volume.values.mapv_inplace(f64::round);
    Ok(volume)
}

/// With the voxel size and orientation of `scan`.
///
/// Not through the crate's writer, which takes only a path and misses a failure of its last write.
pub fn write_labels(path: &Path, labels: &Labels, scan: &Header) -> Result<()> {
    let mut bytes = scan.for_labels().to_vec();
    bytes.resize(FIRST_VOXEL, 0);
    bytes.extend(labels.t());
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz")) {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(&bytes)?;
        bytes = encoder.finish()?;
    }
    save_bytes(path, &bytes)
}

fn read(files: &VolumeFiles) -> Result<Volume> {
    decode(files)
        .with_context(|| format!("cannot read {} as a NIfTI-1 volume", files.path.display()))
}

/// Not through the crate's file reader, which ignores a gap between the header and the voxels.
fn decode(files: &VolumeFiles) -> Result<Volume> {
    let bytes = read_unzipped(&files.path)?;
    let header = Header::parse(&bytes)?;
    let offset = header.fields.vox_offset as usize;
    let values = match &files.voxels {
        None => voxels(&bytes, offset.max(FIRST_VOXEL), &header.fields)?,
        Some(path) => read_unzipped(path)
            .and_then(|bytes| voxels(&bytes, offset, &header.fields))
            .with_context(|| format!("cannot read its voxels from {}", path.display()))?,
    };
    Ok(Volume { path: files.path.clone(), values, header })
}

fn voxels(file: &[u8], offset: usize, header: &NiftiHeader) -> Result<Array4<f64>> {
    use NiftiType::{Complex64, Complex128, Complex256, Float128, Rgb24, Rgba32};
    let bytes = file.get(offset..).context("it ends before its voxels")?;
    let kind = header.data_type()?;
    ensure!(
        !matches!(kind, Complex64 | Complex128 | Complex256 | Float128 | Rgb24 | Rgba32),
        "{kind:?} voxels are not intensities"
    );
    let values = InMemNiftiVolume::from_reader(bytes, header)?.into_ndarray::<f64>()?;
    let &[x, y, z, ref rest @ ..] = values.shape() else {
        bail!("it has {} axes; a volume needs 3", values.ndim())
    };
    let shape = (x, y, z, rest.iter().product());
    let values = Array4::from_shape_vec(shape.f(), values.t().iter().copied().collect())?;
    Ok(values.permuted_axes([3, 0, 1, 2]))
}

fn read_unzipped(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path)?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let mut plain = Vec::new();
    MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain)?;
    Ok(plain)
}

impl Header {
    fn parse(file: &[u8]) -> Result<Self> {
        let mut bytes = *file.first_chunk::<HEADER_BYTES>().context("it ends within its header")?;
        let states_length = |length: u32| {
            file.starts_with(&length.to_le_bytes()) || file.starts_with(&length.to_be_bytes())
        };
        ensure!(!states_length(NIFTI_2_HEADER_BYTES), "it is NIfTI-2; save it as NIfTI-1");
        // Analyze 7.5 is a header by itself, and has other things where NIfTI has the orientation.
        let is_analyze = file.len() == HEADER_BYTES
            && states_length(HEADER_BYTES as u32)
            && !matches!(&bytes[field::MAGIC..], b"ni1\0" | b"n+1\0");
        if is_analyze {
            bytes[field::QFORM_CODE..].fill(0);
            bytes[field::MAGIC..].copy_from_slice(b"ni1\0");
        }
        let mut fields = NiftiHeader::from_reader(&bytes[..])?;
        // Writers mark "not scaled" by NaN as well as by 0.
        for factor in [&mut fields.scl_slope, &mut fields.scl_inter] {
            *factor = if factor.is_finite() { *factor } else { 0.0 };
        }
        Ok(Self { fields, bytes })
    }

    /// The header of a single file with one byte for each voxel of this grid.
    fn for_labels(&self) -> [u8; HEADER_BYTES] {
        const LABEL_INTENT: u16 = 1002;
        let mut bytes = self.bytes;
        let mut set = |start: usize, little_endian: &[u8]| {
            let place = &mut bytes[start..start + little_endian.len()];
            place.copy_from_slice(little_endian);
            if self.fields.endianness == Endianness::Big {
                place.reverse();
            }
        };
        let [_, x, y, z, ..] = self.fields.dim;
        for (index, len) in [3, x, y, z, 1, 1, 1, 1].into_iter().enumerate() {
            set(field::DIM + 2 * index, &len.to_le_bytes());
        }
        set(field::INTENT_CODE, &LABEL_INTENT.to_le_bytes());
        set(field::DATATYPE, &(NiftiType::Uint8 as u16).to_le_bytes());
        set(field::BITPIX, &8u16.to_le_bytes());
        set(field::VOX_OFFSET, &(FIRST_VOXEL as f32).to_le_bytes());
        set(field::SCL_SLOPE, &1f32.to_le_bytes());
        for start in [field::SCL_INTER, field::CAL_MAX, field::CAL_MIN] {
            set(start, &0f32.to_le_bytes());
        }
        bytes[field::MAGIC..].copy_from_slice(b"n+1\0");
        bytes
    }
}

#[test]
fn voxels_start_at_the_offset_that_the_header_gives() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("labels.nii");
    let labels = Labels::from_shape_fn([2, 3, 4], |(x, y, z)| (x + 2 * y + 6 * z) as u8);
    nifti::writer::WriterOptions::new(&path).write_nifti(&labels).unwrap();
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[field::VOX_OFFSET..][..4].copy_from_slice(&400f32.to_ne_bytes());
    bytes.splice(FIRST_VOXEL..FIRST_VOXEL, [0; 400 - FIRST_VOXEL]);
    std::fs::write(&path, bytes).unwrap();
    let found = read_labels(&VolumeFiles::at(&path).unwrap()).unwrap().values;
    assert_eq!(found.index_axis(ndarray::Axis(0), 0), labels.mapv(f64::from));
}
