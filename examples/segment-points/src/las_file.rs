//! A LAS or LAZ file, whose points are read in batches whenever they are needed.
//!
//! `las::Point` rounds scan angles, and `las::Header` keeps only the first extended record, so
//! nothing that is written back passes through them.

use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use las::point::Format;
use las::raw;
use laz::{LasZipCompressor, LazItemRecordBuilder, LazItemType, LazVlr};

/// The bit of the point format that marks a LAZ file.
const COMPRESSED: u8 = 0x80;
/// The bit of the global encoding that says waveforms follow the points.
const INTERNAL_WAVEFORMS: u16 = 2;
const WAVEFORM_RECORD_ID: u16 = 65535;
const POINTS_IN_A_BATCH: u64 = 1 << 18;
/// Points are numbered in 32 bits.
const MOST_POINTS: u64 = u32::MAX as u64;

pub struct LasFile {
    pub name: String,
    pub format: Format,
    source: Source,
    header: raw::Header,
    vlrs: Vec<raw::Vlr>,
    /// Whatever lies between the records and the points.
    padding: Vec<u8>,
    evlrs: Vec<raw::Vlr>,
}

enum Source {
    Path(PathBuf),
    Memory(Arc<[u8]>),
}

trait Bytes: Read + Seek + Send + Sync {}

impl<T: Read + Seek + Send + Sync> Bytes for T {}

impl Source {
    fn open(&self) -> Result<Box<dyn Bytes>> {
        Ok(match self {
            Self::Path(path) => Box::new(BufReader::new(File::open(path)?)),
            Self::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
        })
    }
}

impl LasFile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.display();
        Self::parse(name.to_string(), Source::Path(path.into()))
            .with_context(|| format!("cannot read {name}"))
    }

    pub fn in_memory(name: String, bytes: Vec<u8>) -> Result<Self> {
        Self::parse(name, Source::Memory(bytes.into()))
    }

    /// Reads all but the points.
    fn parse(name: String, source: Source) -> Result<Self> {
        let mut bytes = source.open()?;
        ensure!(
            read_at_most(&mut bytes, 4)? == b"LASF",
            "it does not start as a LAS or LAZ file does"
        );
        bytes.rewind()?;
        let header = raw::Header::read_from(&mut bytes).context("it ends within its header")?;
        let vlrs = read_records(&mut bytes, header.number_of_variable_length_records, false)?;
        let gap = u64::from(header.offset_to_point_data).checked_sub(bytes.stream_position()?);
        let padding = read_at_most(&mut bytes, gap.unwrap_or(0))?;
        ensure!(gap == Some(padding.len() as u64), "its points do not start where its header says");
        let evlrs = read_extended_records(&mut bytes, &header)?;

        let mut format = Format::new(header.point_data_record_format)?;
        format.extra_bytes = header.point_data_record_length.saturating_sub(format.len());
        format.is_compressed = false;
        let file = Self { name, format, source, header, vlrs, padding, evlrs };
        let count = file.point_count();
        ensure!(
            count <= MOST_POINTS,
            "it has {count} points, more than the limit of {MOST_POINTS}"
        );
        Ok(file)
    }

    /// As its header promises.
    pub fn point_count(&self) -> u64 {
        match (self.header.number_of_point_records, self.header.large_file) {
            (0, Some(large)) => large.number_of_point_records,
            (count, _) => count.into(),
        }
    }

    /// Reads the points in their order.
    pub fn for_each_batch(
        &self,
        mut take: impl FnMut(&las::PointData) -> Result<()>,
    ) -> Result<()> {
        let promised = self.point_count();
        // An empty LAZ file may lack what a decompressor needs to start.
        if promised == 0 {
            return Ok(());
        }
        let damaged =
            || format!("it is cut short or damaged, and lacks some of its {promised} points");
        let mut reader = las::Reader::new(self.source.open()?).with_context(damaged)?;
        ensure!(
            reader.header().number_of_points() == promised,
            "it has changed since it was first read"
        );
        for _ in 0..promised.div_ceil(POINTS_IN_A_BATCH) {
            take(&reader.read_points(POINTS_IN_A_BATCH).with_context(damaged)?)?;
        }
        Ok(())
    }

    /// The data of one of the records that describe the coordinate system.
    pub fn projection_record(&self, id: u16) -> Option<&[u8]> {
        let mut records = self.vlrs.iter().chain(&self.evlrs);
        let found = records.find(|vlr| vlr.record_id == id && is_from(vlr, "LASF_Projection"))?;
        Some(&found.data)
    }

    /// For each of these points, whether it is marked as deleted.
    pub fn withheld(&self, points: &las::PointData) -> impl Iterator<Item = bool> {
        let flag = if self.format.is_extended { 0b100 } else { 0b1000_0000 };
        let records = points.raw_bytes().chunks_exact(points.record_len());
        records.map(move |record| record[15] & flag != 0)
    }

    /// Fails if one of a network's `classes` does not fit into this file's points.
    pub fn require_room_for(&self, classes: &[u8]) -> Result<()> {
        let highest = self.highest_class();
        let too_high: Vec<_> = classes.iter().filter(|&&class| class > highest).collect();
        ensure!(
            too_high.is_empty(),
            "the network has the classes {too_high:?}, but {} has {}, which holds classes up to {highest}; save it as LAS 1.4 with point format 6 or later",
            self.name,
            self.format
        );
        Ok(())
    }

    /// Formats 0 to 5 have five bits for the class, and keep flags in the other three.
    fn highest_class(&self) -> u8 {
        if self.format.is_extended { u8::MAX } else { 0b1_1111 }
    }

    /// Writes the file with a new class for each point that has one, and everything else as it was.
    pub fn write(
        &self,
        out: &mut (impl Write + Seek + Send + Sync),
        classes: impl IntoIterator<Item = Option<u8>>,
        compressed: bool,
    ) -> Result<()> {
        let format_id = self.format.to_u8()?;
        let items =
            LazItemRecordBuilder::default_for_point_format_id(format_id, self.format.extra_bytes)?;
        let compression = compressed.then(|| LazVlr::from_laz_items(items));
        let compression_record = compression.as_ref().map(compression_record).transpose()?;
        let vlrs: Vec<_> = still_true(&self.vlrs).chain(&compression_record).collect();

        // The header goes in once to hold its place, and again when the offsets are known.
        let mut header = self.header.clone();
        header.write_to(&mut *out)?;
        for vlr in &vlrs {
            vlr.write_to(&mut *out)?;
        }
        out.write_all(&self.padding)?;
        header.number_of_variable_length_records = vlrs.len().try_into()?;
        header.offset_to_point_data = out.stream_position()?.try_into()?;
        header.point_data_record_format =
            if compressed { format_id | COMPRESSED } else { format_id };

        let mut classes = classes.into_iter();
        let mut records = |points: &las::PointData| self.reclassified(points, &mut classes);
        if let Some(compression) = compression {
            let mut compressor = LasZipCompressor::new(&mut *out, compression)?;
            self.for_each_batch(|points| Ok(compressor.compress_many(&records(points)?)?))?;
            compressor.done()?;
        } else {
            self.for_each_batch(|points| Ok(out.write_all(&records(points)?)?))?;
        }
        self.append_extended_records(out, &mut header)?;
        out.rewind()?;
        Ok(header.write_to(out)?)
    }

    /// The points' bytes with the next of these classes.
    fn reclassified(
        &self,
        points: &las::PointData,
        classes: impl Iterator<Item = Option<u8>>,
    ) -> Result<Vec<u8>> {
        let class_byte = if self.format.is_extended { 16 } else { 15 };
        let class_bits = self.highest_class();
        let mut bytes = points.raw_bytes().to_vec();
        for (record, class) in bytes.chunks_exact_mut(points.record_len()).zip(classes) {
            let Some(class) = class else { continue };
            ensure!(class <= class_bits, "{} cannot hold class {class}", self.format);
            record[class_byte] = record[class_byte] & !class_bits | class;
        }
        Ok(bytes)
    }

    fn append_extended_records(
        &self,
        out: &mut (impl Write + Seek),
        header: &mut raw::Header,
    ) -> Result<()> {
        header.evlr = None;
        for record in still_true(&self.evlrs) {
            let start = out.seek(SeekFrom::End(0))?;
            if record.record_id == WAVEFORM_RECORD_ID && is_from(record, "LASF_Spec") {
                header.start_of_waveform_data_packet_record = Some(start);
            }
            let first = raw::header::Evlr { start_of_first_evlr: start, number_of_evlrs: 0 };
            header.evlr.get_or_insert(first).number_of_evlrs += 1;
            record.write_to(&mut *out)?;
        }
        Ok(())
    }
}

pub fn is_las_or_laz(path: &Path) -> bool {
    has_extension(path, "las") || has_extension(path, "laz")
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}

fn read_at_most(bytes: &mut impl Read, len: u64) -> Result<Vec<u8>> {
    let mut read = Vec::new();
    bytes.take(len).read_to_end(&mut read)?;
    Ok(read)
}

fn read_records(bytes: &mut impl Read, count: u32, extended: bool) -> Result<Vec<raw::Vlr>> {
    let records = (0..count).map(|_| raw::Vlr::read_from(&mut *bytes, extended));
    records.collect::<las::Result<_>>().context("it ends within its variable-length records")
}

/// The records after the points. LAS 1.3 has at most one, of waveforms, and does not count it.
fn read_extended_records(
    bytes: &mut (impl Read + Seek),
    header: &raw::Header,
) -> Result<Vec<raw::Vlr>> {
    let has_waveforms = header.global_encoding & INTERNAL_WAVEFORMS != 0;
    let (start, count) = match (header.evlr, header.start_of_waveform_data_packet_record) {
        (Some(evlr), _) => (evlr.start_of_first_evlr, evlr.number_of_evlrs),
        (None, Some(start)) if has_waveforms => (start, 1),
        _ => return Ok(Vec::new()),
    };
    ensure!(start <= bytes.seek(SeekFrom::End(0))?, "it ends before its extended records");
    bytes.seek(SeekFrom::Start(start))?;
    read_records(bytes, count, true)
}

fn is_from(record: &raw::Vlr, user: &str) -> bool {
    let name = record.user_id.split(|&byte| byte == 0).next().unwrap_or_default();
    name.trim_ascii_end().eq_ignore_ascii_case(user.as_bytes())
}

/// Without the records that describe the old file's compression, or index its chunks.
fn still_true(records: &[raw::Vlr]) -> impl Iterator<Item = &raw::Vlr> {
    records.iter().filter(|record| !is_from(record, LazVlr::USER_ID) && !is_from(record, "copc"))
}

fn compression_record(compression: &LazVlr) -> Result<raw::Vlr> {
    let mut data = Vec::new();
    compression.write_to(&mut data)?;
    // The `laz` crate calls its one coder of wave packets version 2, which LASzip refuses. The
    // record ends with a type, a size and a version for each item.
    let items_start = data.len() - 6 * compression.items().len();
    for (item, bytes) in compression.items().iter().zip(data[items_start..].chunks_mut(6)) {
        if item.item_type() == LazItemType::WavePacket13 {
            bytes[4] = 1;
        }
    }
    let record = las::Vlr {
        user_id: LazVlr::USER_ID.into(),
        record_id: LazVlr::RECORD_ID,
        description: LazVlr::DESCRIPTION.into(),
        data,
    };
    Ok(record.into_raw(false)?)
}

#[cfg(test)]
mod tests;
