//! A LAS or LAZ file, kept as the bytes it was stored as.
//!
//! `las::Point` rounds scan angles, and `las::Header` keeps only the first extended record, so
//! nothing that is written back passes through them.

use std::io::{Cursor, Write};

use anyhow::{Context, Result, ensure};
use las::point::Format;
use las::raw;
use laz::{LazItemRecordBuilder, LazItemType, LazVlr};

/// The bit of the point format that marks a LAZ file.
const COMPRESSED: u8 = 0x80;
/// The bit of the global encoding that says waveforms follow the points.
const INTERNAL_WAVEFORMS: u16 = 2;
const WAVEFORM_RECORD_ID: u16 = 65535;
/// Read in batches, so that a damaged count cannot ask for all the memory.
const POINTS_IN_A_BATCH: u64 = 1 << 20;

pub struct LasFile {
    header: raw::Header,
    vlrs: Vec<raw::Vlr>,
    /// Whatever lies between the records and the points.
    padding: Vec<u8>,
    pub points: las::PointData,
    evlrs: Vec<raw::Vlr>,
}

impl LasFile {
    pub fn parse(bytes: Vec<u8>) -> Result<Self> {
        ensure!(bytes.starts_with(b"LASF"), "it does not start as a LAS or LAZ file does");
        let mut rest = bytes.as_slice();
        let header = raw::Header::read_from(&mut rest).context("it ends within its header")?;
        let vlrs = read_records(&mut rest, header.number_of_variable_length_records, false)?;
        let padding = bytes
            .get(bytes.len() - rest.len()..header.offset_to_point_data as usize)
            .context("its points do not start where its header says")?
            .to_vec();
        let evlrs = read_extended_records(&bytes, &header)?;
        let points = read_points(bytes, &header)?;
        Ok(Self { header, vlrs, padding, points, evlrs })
    }

    /// The data of one of the records that describe the coordinate system.
    pub fn projection_record(&self, id: u16) -> Option<&[u8]> {
        let mut records = self.vlrs.iter().chain(&self.evlrs);
        let found = records.find(|vlr| vlr.record_id == id && is_from(vlr, "LASF_Projection"))?;
        Some(&found.data)
    }

    /// For each point, whether it is marked as deleted.
    pub fn withheld(&self) -> impl Iterator<Item = bool> {
        let flag = if self.points.format().is_extended { 0b100 } else { 0b1000_0000 };
        let records = self.points.raw_bytes().chunks_exact(self.points.record_len());
        records.map(move |record| record[15] & flag != 0)
    }

    /// Formats 0 to 5 have five bits for the class, and keep flags in the other three.
    pub fn highest_class(&self) -> u8 {
        if self.points.format().is_extended { u8::MAX } else { 0b1_1111 }
    }

    /// A LAZ file with these classes, one for each point, and everything else as it was.
    pub fn to_laz(&self, classes: &[u8]) -> Result<Vec<u8>> {
        let format = self.points.format();
        let format_id = format.to_u8()?;
        let items =
            LazItemRecordBuilder::default_for_point_format_id(format_id, format.extra_bytes)?;
        let compression = LazVlr::from_laz_items(items);
        let compression_record = compression_record(&compression)?;
        let vlrs: Vec<_> = still_true(&self.vlrs).chain([&compression_record]).collect();

        // The header goes in once to hold its place, and again when the offsets are known.
        let mut header = self.header.clone();
        let mut file = Cursor::new(Vec::new());
        header.write_to(&mut file)?;
        for vlr in &vlrs {
            vlr.write_to(&mut file)?;
        }
        file.write_all(&self.padding)?;
        header.number_of_variable_length_records = vlrs.len().try_into()?;
        header.offset_to_point_data = file.position().try_into()?;
        header.point_data_record_format = format_id | COMPRESSED;

        laz::compress_buffer(&mut file, &self.reclassified(classes)?, compression)?;
        self.append_extended_records(file.get_mut(), &mut header)?;
        file.set_position(0);
        header.write_to(&mut file)?;
        Ok(file.into_inner())
    }

    /// The points' bytes with these classes.
    fn reclassified(&self, classes: &[u8]) -> Result<Vec<u8>> {
        let class_byte = if self.points.format().is_extended { 16 } else { 15 };
        let class_bits = self.highest_class();
        let mut bytes = self.points.raw_bytes().to_vec();
        for (record, &class) in bytes.chunks_exact_mut(self.points.record_len()).zip(classes) {
            ensure!(class <= class_bits, "{} cannot hold class {class}", self.points.format());
            record[class_byte] = record[class_byte] & !class_bits | class;
        }
        Ok(bytes)
    }

    fn append_extended_records(&self, file: &mut Vec<u8>, header: &mut raw::Header) -> Result<()> {
        header.evlr = None;
        for record in still_true(&self.evlrs) {
            let start = file.len() as u64;
            if record.record_id == WAVEFORM_RECORD_ID && is_from(record, "LASF_Spec") {
                header.start_of_waveform_data_packet_record = Some(start);
            }
            let first = raw::header::Evlr { start_of_first_evlr: start, number_of_evlrs: 0 };
            header.evlr.get_or_insert(first).number_of_evlrs += 1;
            record.write_to(&mut *file)?;
        }
        Ok(())
    }
}

fn read_records(bytes: &mut &[u8], count: u32, extended: bool) -> Result<Vec<raw::Vlr>> {
    let records = (0..count).map(|_| raw::Vlr::read_from(&mut *bytes, extended));
    records.collect::<las::Result<_>>().context("it ends within its variable-length records")
}

/// The records after the points. LAS 1.3 has at most one, of waveforms, and does not count it.
fn read_extended_records(bytes: &[u8], header: &raw::Header) -> Result<Vec<raw::Vlr>> {
    let has_waveforms = header.global_encoding & INTERNAL_WAVEFORMS != 0;
    let (start, count) = match (header.evlr, header.start_of_waveform_data_packet_record) {
        (Some(evlr), _) => (evlr.start_of_first_evlr, evlr.number_of_evlrs),
        (None, Some(start)) if has_waveforms => (start, 1),
        _ => return Ok(Vec::new()),
    };
    let mut rest = bytes.get(start as usize..).context("it ends before its extended records")?;
    read_records(&mut rest, count, true)
}

fn read_points(bytes: Vec<u8>, header: &raw::Header) -> Result<las::PointData> {
    let promised = match (header.number_of_point_records, header.large_file) {
        (0, Some(large)) => large.number_of_point_records,
        (count, _) => count.into(),
    };
    // An empty LAZ file may lack what a decompressor needs to start.
    if promised == 0 {
        let format = Format::new(header.point_data_record_format)?;
        return Ok(las::PointDataBuilder::new().with_format(format).build());
    }
    let damaged = || format!("it is cut short or damaged, and lacks some of its {promised} points");
    let mut reader = las::Reader::new(Cursor::new(bytes)).with_context(damaged)?;
    let mut records = Vec::new();
    for _ in 0..promised.div_ceil(POINTS_IN_A_BATCH) {
        let batch = reader.read_points(POINTS_IN_A_BATCH).with_context(damaged)?;
        records.extend_from_slice(batch.raw_bytes());
    }
    Ok(las::PointDataBuilder::new().for_header(reader.header()).build_from_bytes(records)?)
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
mod tests {
    use fastrand::Rng;

    use super::*;

    const POINTS: usize = 300;
    /// Bytes of a point in each format, from the LAS 1.4 specification.
    const RECORD_LENGTHS: [usize; 11] = [20, 28, 26, 34, 57, 63, 30, 36, 38, 59, 67];
    const EXTRA_BYTES: usize = 3;

    fn record(user: &str, record_id: u16, extended: bool) -> raw::Vlr {
        let data = format!("data of {user} {record_id}").into_bytes();
        let vlr = las::Vlr { user_id: user.into(), record_id, description: String::new(), data };
        // A description in Latin-1 that fills its field.
        raw::Vlr { description: [0xe9; 32], ..vlr.into_raw(extended).unwrap() }
    }

    /// A file whose points are random bytes, so that every field takes odd values.
    fn random_file(minor: u8, format: u8, evlrs: &[raw::Vlr]) -> Vec<u8> {
        let length = RECORD_LENGTHS[usize::from(format)] + EXTRA_BYTES;
        let version = las::Version::new(1, minor);
        let mut body = Vec::new();
        record("surveyor", 1, false).write_to(&mut body).unwrap();
        body.extend(b"padding");
        let start = usize::from(version.header_size()) + body.len();
        let mut rng = Rng::with_seed(format.into());
        body.extend((0..POINTS * length).map(|_| rng.u8(..)));
        for evlr in evlrs {
            evlr.write_to(&mut body).unwrap();
        }

        let end = (start + POINTS * length) as u64;
        let header = raw::Header {
            version,
            global_encoding: if evlrs.is_empty() { 0 } else { INTERNAL_WAVEFORMS },
            header_size: version.header_size(),
            offset_to_point_data: start as u32,
            number_of_variable_length_records: 1,
            point_data_record_format: format,
            point_data_record_length: length as u16,
            number_of_point_records: POINTS as u32,
            start_of_waveform_data_packet_record: Some(end),
            evlr: Some(raw::header::Evlr {
                start_of_first_evlr: end,
                number_of_evlrs: evlrs.len() as u32,
            }),
            ..Default::default()
        };
        let mut file = Vec::new();
        header.write_to(&mut file).unwrap();
        [file, body].concat()
    }

    fn rewritten(file: &LasFile, class: u8) -> LasFile {
        LasFile::parse(file.to_laz(&[class; POINTS]).unwrap()).unwrap()
    }

    #[test]
    fn only_the_class_changes_in_every_format() {
        for format in 0..=10 {
            let minor = [2, 2, 2, 2, 3, 3, 4, 4, 4, 4, 4][usize::from(format)];
            let bytes = random_file(minor, format, &[]);
            let length = RECORD_LENGTHS[usize::from(format)] + EXTRA_BYTES;
            let mut expected = bytes[bytes.len() - POINTS * length..].to_vec();
            for point in expected.chunks_mut(length) {
                match format {
                    0..=5 => point[15] = point[15] / 32 * 32 + 9,
                    _ => point[16] = 9,
                }
            }
            // Twice, so that a compressed file is also the source.
            let written = rewritten(&rewritten(&LasFile::parse(bytes).unwrap(), 22), 9);
            assert!(written.points.raw_bytes() == expected, "format {format}");
            assert_eq!(written.header.version.minor, minor);
            assert_eq!(written.vlrs.len(), 2);
            assert_eq!(written.vlrs[0], record("surveyor", 1, false));
            assert_eq!(written.padding, b"padding");
        }
    }

    #[test]
    fn every_extended_record_is_kept_but_an_index_of_the_old_chunks() {
        let evlrs =
            [("copc", 1000), ("surveyor", 2), ("LASF_Spec", 65535), ("LASF_Projection", 2112)]
                .map(|(user, id)| record(user, id, true));
        let written = rewritten(&LasFile::parse(random_file(4, 9, &evlrs)).unwrap(), 2);
        assert_eq!(written.evlrs, evlrs[1..]);
    }

    #[test]
    fn the_header_still_points_at_the_waveforms() {
        let waveforms = [record("LASF_Spec", 65535, true)];
        for minor in [3, 4] {
            let file = LasFile::parse(random_file(minor, 4, &waveforms)).unwrap();
            let bytes = file.to_laz(&[2; POINTS]).unwrap();
            let header = raw::Header::read_from(bytes.as_slice()).unwrap();
            let start = header.start_of_waveform_data_packet_record.unwrap() as usize;
            assert_eq!(raw::Vlr::read_from(&bytes[start..], true).unwrap(), waveforms[0]);
        }
    }

    #[test]
    fn wave_packets_have_the_version_that_laszip_reads() {
        let written = rewritten(&LasFile::parse(random_file(3, 4, &[])).unwrap(), 2);
        let compression = LazVlr::from_buffer(&written.vlrs[1].data).unwrap();
        let versions: Vec<_> = compression.items().iter().map(|item| item.version()).collect();
        assert_eq!(versions, [2, 2, 1, 2]);
    }

    #[test]
    fn a_file_that_is_cut_short_is_refused() {
        for format in [1, 6] {
            let plain = random_file(4, format, &[]);
            let compressed = LasFile::parse(plain.clone()).unwrap().to_laz(&[2; POINTS]).unwrap();
            for whole in [plain, compressed] {
                for length in (0..whole.len() - 20).step_by(97) {
                    assert!(LasFile::parse(whole[..length].to_vec()).is_err(), "{length} bytes");
                }
            }
        }
    }
}
