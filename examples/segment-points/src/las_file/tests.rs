//! Files of random points in every format, written and read again.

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

fn parse(bytes: Vec<u8>) -> LasFile {
    LasFile::in_memory(String::new(), bytes).unwrap()
}

fn records(file: &LasFile) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.for_each_batch(|points| Ok(bytes.write_all(points.raw_bytes())?))?;
    Ok(bytes)
}

fn written(file: &LasFile, class: u8, compressed: bool) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    file.write(&mut bytes, [Some(class); POINTS], compressed).unwrap();
    bytes.into_inner()
}

fn rewritten(file: &LasFile, class: u8) -> LasFile {
    parse(written(file, class, true))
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
        let compressed = rewritten(&parse(bytes), 22);
        assert!(written(&compressed, 9, false).ends_with(&expected), "format {format}");
        assert!(records(&parse(written(&compressed, 9, false))).unwrap() == expected);
        let written = rewritten(&compressed, 9);
        assert!(records(&written).unwrap() == expected, "format {format}");
        assert_eq!(written.header.version.minor, minor);
        assert_eq!(written.vlrs.len(), 2);
        assert_eq!(written.vlrs[0], record("surveyor", 1, false));
        assert_eq!(written.padding, b"padding");
    }
}

#[test]
fn every_extended_record_is_kept_but_an_index_of_the_old_chunks() {
    let evlrs = [("copc", 1000), ("surveyor", 2), ("LASF_Spec", 65535), ("LASF_Projection", 2112)]
        .map(|(user, id)| record(user, id, true));
    let written = rewritten(&parse(random_file(4, 9, &evlrs)), 2);
    assert_eq!(written.evlrs, evlrs[1..]);
}

#[test]
fn the_header_still_points_at_the_waveforms() {
    let waveforms = [record("LASF_Spec", 65535, true)];
    for minor in [3, 4] {
        let file = parse(random_file(minor, 4, &waveforms));
        let bytes = written(&file, 2, true);
        let header = raw::Header::read_from(bytes.as_slice()).unwrap();
        let start = header.start_of_waveform_data_packet_record.unwrap() as usize;
        assert_eq!(raw::Vlr::read_from(&bytes[start..], true).unwrap(), waveforms[0]);
    }
}

#[test]
fn wave_packets_have_the_version_that_laszip_reads() {
    let written = rewritten(&parse(random_file(3, 4, &[])), 2);
    let compression = LazVlr::from_buffer(&written.vlrs[1].data).unwrap();
    let versions: Vec<_> = compression.items().iter().map(|item| item.version()).collect();
    assert_eq!(versions, [2, 2, 1, 2]);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    for format in [1, 6] {
        let plain = random_file(4, format, &[]);
        let compressed = written(&parse(plain.clone()), 2, true);
        for whole in [plain, compressed] {
            for length in (0..whole.len() - 20).step_by(97) {
                let file = LasFile::in_memory(String::new(), whole[..length].to_vec());
                assert!(file.and_then(|file| records(&file)).is_err(), "{length} bytes");
            }
        }
    }
}
