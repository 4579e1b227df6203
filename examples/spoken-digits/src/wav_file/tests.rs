//! Files built byte by byte, in the forms that recorders and converters write.

use super::*;
use crate::riff;

/// Five 16-bit samples, and what they stand for.
const WORDS: [i16; 5] = [0, 12_345, -32_768, 32_767, -1];
const VALUES: [f32; 5] = [0.0, 12_345.0 / 32_768.0, -1.0, 32_767.0 / 32_768.0, -1.0 / 32_768.0];
/// Where the two sizes lie in a file with a plain format and no other chunk.
const RIFF_SIZE: usize = 4;
const DATA_SIZE: usize = 40;

fn chunk(name: &[u8; 4], body: &[u8]) -> Vec<u8> {
    riff::chunk(name, body).unwrap()
}

fn wave(chunks: &[Vec<u8>]) -> Vec<u8> {
    chunk(b"RIFF", &[b"WAVE".to_vec(), chunks.concat()].concat())
}

fn file(format: &[u8], data: &[u8]) -> Vec<u8> {
    wave(&[chunk(b"fmt ", format), chunk(b"data", data)])
}

fn plain(encoding: u16, channels: u16, bytes: u16, bits: u16) -> Vec<u8> {
    let block = channels * bytes;
    let rates = [8000, 8000 * u32::from(block)].map(u32::to_le_bytes);
    let before = [encoding, channels].map(u16::to_le_bytes);
    let after = [block, bits].map(u16::to_le_bytes);
    [before.as_flattened(), rates.as_flattened(), after.as_flattened()].concat()
}

fn extensible(encoding: u16, channels: u16, bytes: u16, bits: u16) -> Vec<u8> {
    let extension = [22, bits, 0, 0, encoding].map(u16::to_le_bytes).concat();
    let rest_of_guid = vec![0, 0, 0, 0, 0x10, 0, 0x80, 0, 0, 0xAA, 0, 0x38, 0x9B, 0x71];
    [plain(EXTENSIBLE, channels, bytes, 8 * bytes), extension, rest_of_guid].concat()
}

fn words() -> Vec<u8> {
    WORDS.map(i16::to_le_bytes).concat()
}

fn ordinary() -> Vec<u8> {
    file(&plain(PCM, 1, 2, 16), &words())
}

fn with_size(mut file: Vec<u8>, place: usize, size: u32) -> Vec<u8> {
    file[place..place + 4].copy_from_slice(&size.to_le_bytes());
    file
}

fn samples(file: &[u8]) -> Vec<f32> {
    decode(file).unwrap().samples
}

fn refusal(file: &[u8]) -> String {
    decode(file).unwrap_err().to_string()
}

#[test]
fn every_16_bit_sample_is_its_number_over_32768() {
    let data: Vec<u8> = (i16::MIN..=i16::MAX).flat_map(i16::to_le_bytes).collect();
    let expected = (i16::MIN..=i16::MAX).map(|word| f32::from(word) / 32_768.0).collect();
    let sound = decode(&file(&plain(PCM, 1, 2, 16), &data)).unwrap();
    assert!(sound == Sound { rate: 8000, samples: expected, warning: None });
}

#[test]
fn every_encoding_gives_its_samples_under_either_header() {
    let shifted = |by: u32| WORDS.map(|word| (i32::from(word) << by).to_le_bytes());
    let packed = shifted(16).map(|bytes| bytes[1..].to_vec()).concat();
    let doubles = VALUES.map(|value| f64::from(value).to_le_bytes()).concat();
    // The ends and the middle of G.711's two tables.
    let mu_law = [0.0, 32_124.0, -32_124.0].map(|word: f32| word / 32_768.0);
    let a_law = [8.0, 32_256.0, -32_256.0].map(|word: f32| word / 32_768.0);
    let cases: [(_, _, _, _, &[f32]); 11] = [
        (PCM, 1, 8, vec![128, 0, 192], &[0.0, -1.0, 0.5]),
        (PCM, 2, 16, words(), &VALUES),
        (PCM, 2, 12, vec![0x10, 0x40], &[1025.0 / 2048.0]),
        (PCM, 3, 24, packed.clone(), &VALUES),
        (PCM, 3, 20, packed, &VALUES),
        (PCM, 4, 24, shifted(16).concat(), &VALUES),
        (PCM, 4, 32, shifted(16).concat(), &VALUES),
        (FLOAT, 4, 32, VALUES.map(f32::to_le_bytes).concat(), &VALUES),
        (FLOAT, 8, 64, doubles, &VALUES),
        (MU_LAW, 1, 8, vec![0xFF, 0x80, 0x00], &mu_law),
        (A_LAW, 1, 8, vec![0xD5, 0xAA, 0x2A], &a_law),
    ];
    for (encoding, bytes, bits, data, expected) in cases {
        for header in [plain, extensible] {
            let format = header(encoding, 1, bytes, bits);
            assert_eq!(samples(&file(&format, &data)), expected, "{format:?}");
        }
    }
}

#[test]
fn twenty_four_bits_may_lie_at_either_end_of_thirty_two() {
    // Just loud enough to reach the top byte if it lies at the top.
    let numbers: [i32; 3] = [5, -300, 65_536];
    let expected = numbers.map(|number| number as f32 / 8_388_608.0);
    let placings = [|number| number << 8, |number| number, |number| number & 0xFF_FFFF];
    for place in placings {
        let data = numbers.map(place).map(i32::to_le_bytes).concat();
        for header in [plain, extensible] {
            let sound = decode(&file(&header(PCM, 1, 4, 24), &data)).unwrap();
            assert_eq!(sound.samples, expected);
            assert_eq!(sound.warning, None);
        }
    }
}

#[test]
fn with_both_ends_empty_the_bits_are_read_from_the_bottom_with_a_warning() {
    let format = extensible(PCM, 1, 4, 24);
    for mask in [-1, 0xFF_FFFF] {
        let data = WORDS.map(|word| ((i32::from(word) << 8) & mask).to_le_bytes()).concat();
        let sound = decode(&file(&format, &data)).unwrap();
        assert_eq!(sound.samples, VALUES);
        assert_eq!(sound.warning, Some(AMBIGUOUS_ALIGNMENT));
    }
    assert_eq!(decode(&file(&format, &[0; 8])).unwrap().warning, None);
}

#[test]
fn the_last_block_of_adpcm_may_be_short() {
    // Each block is a first sample in every channel, and then steps of nothing.
    let ima = |channels| [plain(IMA_ADPCM, channels, 12, 4), vec![2, 0, 17, 0]].concat();
    let ima_header = |high: u8| vec![0, high, 0, 0];
    let microsoft = [plain(MS_ADPCM, 1, 12, 4), vec![32, 0], vec![0; 32]].concat();
    let microsoft_header = |high: u8| vec![0, 16, 0, 0, high, 0, high];
    for (format, [first, last], [whole_steps, last_steps], frames) in [
        (ima(1), [0x40, 0x20].map(ima_header), [8, 3], [17, 7]),
        (ima(2), [0x40, 0x20].map(|high| ima_header(high).repeat(2)), [16, 8], [17, 9]),
        (microsoft, [0x40, 0x20].map(microsoft_header), [5, 1], [12, 4]),
    ] {
        let whole = [first, vec![0; whole_steps]].concat();
        let data = [whole.clone(), last, vec![0; last_steps]].concat();
        let expected = [vec![0.5f32; frames[0]], vec![0.25; frames[1]]].concat();
        assert_eq!(samples(&file(&format, &data)), expected);
        assert_eq!(refusal(&file(&format, &data[..whole.len() + 3])), CUT_SHORT);
    }
}

#[test]
fn adpcm_is_decoded() {
    let mut format = plain(IMA_ADPCM, 1, 8, 4);
    format.extend([2, 0, 9, 0]);
    // A first sample of 16,384, then eight steps of nothing.
    assert_eq!(samples(&file(&format, &[0, 0x40, 0, 0, 0, 0, 0, 0])), [0.5; 9]);
}

#[test]
fn channels_are_averaged() {
    for channels in [2, 3, 6, 8, 27, 31] {
        let mut frame = vec![0; channels.into()];
        frame[1] = 1024 * channels as i16;
        let data: Vec<u8> = frame.repeat(2).into_iter().flat_map(i16::to_le_bytes).collect();
        for header in [plain, extensible] {
            assert_eq!(samples(&file(&header(PCM, channels, 2, 16), &data)), [1.0 / 32.0; 2]);
        }
    }
}

#[test]
fn other_chunks_are_passed_over() {
    let format = chunk(b"fmt ", &plain(PCM, 1, 2, 16));
    let data = chunk(b"data", &words());
    let odd = chunk(b"bext", b"odd");
    let unpadded = odd[..odd.len() - 1].to_vec();
    for other in [odd, unpadded, chunk(b"LIST", b"INFOdamaged")] {
        for place in 0..=2 {
            let mut chunks = vec![format.clone(), data.clone()];
            chunks.insert(place, other.clone());
            assert_eq!(samples(&wave(&chunks)), VALUES);
        }
    }
    assert_eq!(samples(&wave(&[data, format])), VALUES);
}

#[test]
fn sizes_that_a_pipe_left_mean_the_whole_file() {
    for size in [u32::MAX, 0, 0x7FFF_F000, 0x8000_0000] {
        let unknown_data = with_size(ordinary(), DATA_SIZE, size);
        assert_eq!(samples(&unknown_data), VALUES);
        assert_eq!(samples(&with_size(unknown_data, RIFF_SIZE, size)), VALUES);
        assert_eq!(samples(&with_size(ordinary(), RIFF_SIZE, size)), VALUES);
    }
    let padded = file(&plain(PCM, 1, 3, 24), &[0, 0, 0x40]);
    assert_eq!(samples(&with_size(padded, DATA_SIZE, u32::MAX)), [0.5]);
}

#[test]
fn tags_after_the_samples_are_not_sound() {
    let format = chunk(b"fmt ", &plain(PCM, 1, 2, 16));
    let tags = chunk(b"LIST", b"INFO");
    assert!(samples(&wave(&[format.clone(), chunk(b"data", &[]), tags.clone()])).is_empty());

    let sizes = chunk(b"ds64", &[0, 10, 5].map(u64::to_le_bytes).concat());
    let data = with_size(chunk(b"data", &words()), 4, u32::MAX);
    let mut rf64 = wave(&[sizes, format, data, tags]);
    rf64[..4].copy_from_slice(b"RF64");
    assert_eq!(samples(&rf64), VALUES);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let whole = ordinary();
    for length in 0..whole.len() {
        assert!(decode(&whole[..length]).is_err(), "{length} bytes");
    }
    assert_eq!(refusal(&whole[..50]), "it is cut short: its 'data' chunk has 6 of 10 bytes");
    let piped = with_size(whole, DATA_SIZE, u32::MAX);
    assert_eq!(refusal(&piped[..51]), "it is cut short: it ends within a sample");
}

#[test]
fn a_format_that_cannot_be_read_is_named() {
    assert!(refusal(&file(&plain(0x55, 1, 1, 0), &[0; 4])).contains("0x0055"));
    assert!(refusal(&file(&plain(PCM, 1, 1, 16), &[0; 4])).contains("contradictory"));
    assert!(refusal(&file(&plain(PCM, 0, 2, 16), &[0; 4])).contains("no channels"));
}
