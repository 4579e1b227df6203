//! Finds the format and the samples in a WAV file.
//!
//! Symphonia takes a file's sizes on trust: it refuses those that a pipe leaves, and stops without
//! a word at the end of a file that was cut short. So the sizes are settled here.

use anyhow::{Context, Result, bail, ensure};

/// A program that writes to a pipe cannot go back to fill in the size. It leaves 0, or a number
/// from here up: 0xFFFFFFFF for FFmpeg, and about 2 GiB for SoX, arecord and GStreamer.
const SMALLEST_PLACEHOLDER: u64 = 0x7FFF_0000;

pub struct Chunks<'a> {
    pub format: &'a [u8],
    pub data: &'a [u8],
}

impl<'a> Chunks<'a> {
    pub fn find(file: &'a [u8]) -> Result<Self> {
        ensure!(!file.starts_with(b"RIFX"), "it is a big-endian WAV file; save it as a usual one");
        let is_riff = file.starts_with(b"RIFF") || file.starts_with(b"RF64");
        ensure!(is_riff && file.get(8..12) == Some(b"WAVE"), "it is not a WAV file");
        let mut rest = &file[12..];
        let mut format = None;
        let mut data = None;
        // RF64 files keep the size of their samples in a chunk of its own.
        let mut long_size = None;
        loop {
            if let (Some(format), Some(data)) = (format, data) {
                return Ok(Self { format, data });
            }
            let (name, stated, body) =
                split_header(rest).context("it ends without a format and samples")?;
            let size = match name {
                b"data" => data_size(long_size.unwrap_or(stated), body),
                _ => stated,
            };
            let Some((body, after)) = body.split_at_checked(size as usize) else {
                let name = name.escape_ascii();
                bail!("it is cut short: its '{name}' chunk has {} of {size} bytes", body.len());
            };
            match name {
                b"fmt " => format = Some(body),
                b"data" => data = Some(body),
                b"ds64" => long_size = body.get(8..16).map(little_endian),
                _ => {}
            }
            rest = if size % 2 == 1 { skip_padding(after) } else { after };
        }
    }

    /// A WAV file of just these two chunks, with their true sizes.
    pub fn to_file(&self) -> Result<Vec<u8>> {
        let body = [b"WAVE".to_vec(), chunk(b"fmt ", self.format)?, chunk(b"data", self.data)?];
        chunk(b"RIFF", &body.concat())
    }
}

/// Of at most eight bytes.
pub fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

pub fn chunk(name: &[u8; 4], body: &[u8]) -> Result<Vec<u8>> {
    let size = u32::try_from(body.len()).context("it is larger than 4 GiB")?;
    let padding = &[0][..body.len() % 2];
    Ok([name, &size.to_le_bytes()[..], body, padding].concat())
}

/// A chunk's name, its stated size, and all that follows those.
fn split_header(bytes: &[u8]) -> Option<(&[u8; 4], u64, &[u8])> {
    let (name, rest) = bytes.split_first_chunk()?;
    let (size, rest) = rest.split_at_checked(4)?;
    Some((name, little_endian(size), rest))
}

/// Samples of unknown size run to the end of the file.
fn data_size(stated: u64, rest: &[u8]) -> u64 {
    let available = rest.len() as u64;
    match stated {
        0 if !starts_with_chunk(rest) => available,
        SMALLEST_PLACEHOLDER.. => stated.min(available),
        _ => stated,
    }
}

fn starts_with_chunk(bytes: &[u8]) -> bool {
    split_header(bytes).is_some_and(|(name, size, rest)| {
        name[..3].iter().all(u8::is_ascii_alphanumeric) && size <= rest.len() as u64
    })
}

/// A byte should follow a chunk of odd size, but some programs start the next name at once.
fn skip_padding(bytes: &[u8]) -> &[u8] {
    match bytes {
        [byte, rest @ ..] if !byte.is_ascii_alphabetic() => rest,
        _ => bytes,
    }
}
