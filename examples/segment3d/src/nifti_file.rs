//! Reads and writes NIfTI-1 volumes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use convkit_harness::save_bytes;
use flate2::Compression;
use flate2::bufread::MultiGzDecoder;
use flate2::write::GzEncoder;
use ndarray::{Array4, ShapeBuilder};
use nifti::{Endianness, InMemNiftiVolume, IntoNdArray, NiftiHeader, NiftiType};

use crate::file_names::VolumeFiles;
use crate::grid::Grid;
use crate::scan::Labels;
use crate::spacing::Spacing;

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

pub struct Volume<T = f64> {
    pub path: PathBuf,
    /// `[channel, x, y, z]` as stored, scaled as the header says.
    pub values: Array4<T>,
    pub header: Header,
}

pub struct Header {
    fields: NiftiHeader,
    bytes: [u8; HEADER_BYTES],
}

impl<T> Volume<T> {
    pub fn channels(&self) -> usize {
        self.values.dim().0
    }

    /// Nothing if the header does not say where the voxels lie.
    pub fn grid(&self) -> Option<Grid> {
        Grid::of(&self.header.fields)
    }

    /// By the affine, or else by the header's voxel sizes. Nothing if those are no lengths.
    pub fn spacing(&self) -> Option<Spacing> {
        let fields = &self.header.fields;
        let stated = [1, 2, 3].map(|axis| f64::from(fields.pixdim[axis].abs()));
        // Most files that name no unit are in millimetres too.
        let millimetres = match fields.xyzt_units & 0b111 {
            1 => 1e3,
            3 => 1e-3,
            _ => 1.0,
        };
        let lengths = self.grid().map_or(stated, |grid| grid.spacing());
        lengths.map(|length| length * millimetres).try_into().ok()
    }

    /// Why an affine in the header was passed over, if one was.
    pub fn affine_fault(&self) -> Option<String> {
        Grid::fault(&self.header.fields)
    }
}

/// NaN, which many tools write outside a mask, is read as 0.
pub fn read_intensities(files: &VolumeFiles) -> Result<Volume> {
    read(files, |value| {
        ensure!(!value.is_infinite(), "it holds an infinite value");
        Ok(if value.is_nan() { 0.0 } else { value })
    })
}

/// One channel of whole numbers from 0 to 255.
pub fn read_labels(files: &VolumeFiles) -> Result<Volume<u8>> {
    let volume = read(files, |value| {
        let class = value.round();
        // Scaled storage leaves whole numbers a little off.
        ensure!(
            (value - class).abs() < 0.05 && (0.0..=255.0).contains(&class),
            "it holds the label {value}; labels must be whole numbers from 0 to 255"
        );
        Ok(class as u8)
    })?;
    let name = files.path.display();
    ensure!(volume.channels() == 1, "{name} has {} volumes; labels must be one", volume.channels());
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

fn read<T>(files: &VolumeFiles, convert: impl Fn(f64) -> Result<T>) -> Result<Volume<T>> {
    decode(files, convert)
        .with_context(|| format!("cannot read {} as a NIfTI-1 volume", files.path.display()))
}

/// Not through the crate's file reader, which ignores a gap between the header and the voxels.
fn decode<T>(files: &VolumeFiles, convert: impl Fn(f64) -> Result<T>) -> Result<Volume<T>> {
    let mut file = unzipped(&files.path)?;
    let mut start = Vec::new();
    file.by_ref().take(FIRST_VOXEL as u64).read_to_end(&mut start)?;
    let header = Header::parse(&start)?;
    let offset = header.fields.vox_offset as usize;
    let values = match &files.voxels {
        None => voxels(file, offset.saturating_sub(FIRST_VOXEL), &header.fields, convert)?,
        Some(path) => unzipped(path)
            .and_then(|file| voxels(file, offset, &header.fields, convert))
            .with_context(|| format!("cannot read its voxels from {}", path.display()))?,
    };
    Ok(Volume { path: files.path.clone(), values, header })
}

/// Those that follow a `gap` of so many bytes. A slice at a time, since the crate makes several copies.
fn voxels<T>(
    mut file: impl Read,
    gap: usize,
    header: &NiftiHeader,
    convert: impl Fn(f64) -> Result<T>,
) -> Result<Array4<T>> {
    use NiftiType::{Complex64, Complex128, Complex256, Float128, Rgb24, Rgba32};
    let skipped = io::copy(&mut file.by_ref().take(gap as u64), &mut io::sink())?;
    ensure!(skipped == gap as u64, "it ends before its voxels");
    let kind = header.data_type()?;
    ensure!(
        !matches!(kind, Complex64 | Complex128 | Complex256 | Float128 | Rgb24 | Rgba32),
        "{kind:?} voxels are not intensities"
    );
    let [x, y, z, channels] = shape(header)?;
    let mut values = Vec::new();
    values
        .try_reserve_exact([x, y, z, channels].into_iter().fold(1, usize::saturating_mul))
        .with_context(|| {
            format!("there is no memory for its {channels} volume(s) of {x} x {y} x {z} voxels")
        })?;

    let of_slice = NiftiHeader { dim: [2, x as u16, y as u16, 1, 1, 1, 1, 1], ..header.clone() };
    for _ in 0..z * channels {
        let slice = InMemNiftiVolume::from_reader(&mut file, &of_slice)
            .context("it is cut short or damaged")?;
        for &value in slice.into_ndarray::<f64>()?.t() {
            values.push(convert(value)?);
        }
    }
    // A compressed file has its checksum at the end.
    io::copy(&mut file, &mut io::sink())?;
    Ok(Array4::from_shape_vec((x, y, z, channels).f(), values)?.permuted_axes([3, 0, 1, 2]))
}

/// `[x, y, z, channels]`. Every axis after the third counts as channels.
fn shape(header: &NiftiHeader) -> Result<[usize; 4]> {
    let lengths: Vec<usize> = header.dim()?.iter().map(|&len| len.into()).collect();
    let (&[x, y, z], rest) = lengths
        .split_first_chunk()
        .with_context(|| format!("it has {} axes; a volume needs 3", lengths.len()))?;
    Ok([x, y, z, rest.iter().copied().fold(1, usize::saturating_mul)])
}

fn unzipped(path: &Path) -> Result<Box<dyn Read>> {
    let mut file = BufReader::new(File::open(path)?);
    let is_compressed = file.fill_buf()?.starts_with(&[0x1f, 0x8b]);
    Ok(if is_compressed { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) })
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
    assert_eq!(found.index_axis(ndarray::Axis(0), 0), labels);
}
