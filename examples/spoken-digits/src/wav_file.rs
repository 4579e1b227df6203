//! The sound in a WAV file, decoded by Symphonia.

use std::io::Cursor;

use anyhow::{Context, Result, bail, ensure};
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::formats::WavReader;
use symphonia::default::get_codecs;

use crate::riff::{Chunks, little_endian};

const PCM: u16 = 1;
const MS_ADPCM: u16 = 2;
const FLOAT: u16 = 3;
const A_LAW: u16 = 6;
const MU_LAW: u16 = 7;
const IMA_ADPCM: u16 = 0x11;
const EXTENSIBLE: u16 = 0xFFFE;

#[derive(Debug, PartialEq)]
pub struct Sound {
    pub rate: usize,
    /// The mean of the channels, from -1 to 1.
    pub samples: Vec<f32>,
}

pub fn decode(file: &[u8]) -> Result<Sound> {
    let chunks = Chunks::find(file)?;
    let format = Format::parse(chunks.format)?;
    let plain_format = format.plain_chunk()?;
    let mut data = whole_blocks(chunks.data, format.block_size.into())?.to_vec();
    if format.has_24_bits_in_32() {
        raise_low_samples(&mut data);
    }
    let plain = Chunks { format: &plain_format, data: &data }.to_file()?;

    let interleaved = interleaved_samples(plain)?;
    let frames = interleaved.chunks(format.channels.into());
    let samples = frames.map(|frame| frame.iter().sum::<f32>() / frame.len() as f32).collect();
    Ok(Sound { rate: format.rate, samples })
}

fn interleaved_samples(file: Vec<u8>) -> Result<Vec<f32>> {
    let stream = MediaSourceStream::new(Box::new(Cursor::new(file)), Default::default());
    let mut reader = WavReader::try_new(stream, Default::default())?;
    let track = reader.default_track(TrackType::Audio);
    let codec = track.and_then(|track| track.codec_params.as_ref()?.audio());
    let mut decoder =
        get_codecs().make_audio_decoder(codec.context("it has no sound")?, &Default::default())?;
    let mut samples = Vec::new();
    let mut decoded = Vec::<f32>::new();
    while let Some(packet) = reader.next_packet()? {
        decoder.decode(&packet)?.copy_to_vec_interleaved(&mut decoded);
        samples.extend(&decoded);
    }
    Ok(samples)
}

/// A file's `fmt ` chunk.
struct Format<'a> {
    chunk: &'a [u8],
    encoding: u16,
    channels: u16,
    rate: usize,
    /// Bytes of one sample in every channel, or of one block of ADPCM.
    block_size: u16,
    valid_bits: u16,
}

impl<'a> Format<'a> {
    fn parse(chunk: &'a [u8]) -> Result<Self> {
        let field = |start: usize, size: usize| {
            chunk.get(start..start + size).map(little_endian).context("its format is incomplete")
        };
        let extensible = field(0, 2)? as u16 == EXTENSIBLE;
        let format = Self {
            chunk,
            encoding: field(if extensible { 24 } else { 0 }, 2)? as u16,
            channels: field(2, 2)? as u16,
            rate: field(4, 4)? as usize,
            block_size: field(12, 2)? as u16,
            valid_bits: field(if extensible { 18 } else { 14 }, 2)? as u16,
        };
        ensure!(format.channels > 0 && format.block_size > 0, "its format has no channels or size");
        ensure!(format.rate >= 1000, "its rate is {} Hz, too low for speech", format.rate);
        Ok(format)
    }

    /// The room that a sample takes, whether or not it fills it.
    fn stored_bits(&self) -> u16 {
        (self.block_size / self.channels).saturating_mul(8)
    }

    fn has_24_bits_in_32(&self) -> bool {
        self.encoding == PCM && self.valid_bits == 24 && self.stored_bits() == 32
    }

    /// The same format in the one spelling that Symphonia reads for every encoding. It refuses
    /// extensible A-law and mu-law, and takes a plain header's valid bits for the stored ones.
    fn plain_chunk(&self) -> Result<Vec<u8>> {
        match self.encoding {
            MS_ADPCM | IMA_ADPCM => return Ok(self.chunk.to_vec()),
            PCM | FLOAT | A_LAW | MU_LAW => {}
            other => bail!("its encoding, number {other:#06x}, is not supported; save it as PCM"),
        }
        ensure!(
            self.block_size.is_multiple_of(self.channels) && self.valid_bits <= self.stored_bits(),
            "its format is contradictory: {} channel(s) of {} bits in {} bytes",
            self.channels,
            self.valid_bits,
            self.block_size
        );
        let channels_to_block_size = &self.chunk[2..14];
        let no_extension = [0, 0];
        let bits = self.stored_bits().to_le_bytes();
        Ok([&self.encoding.to_le_bytes(), channels_to_block_size, &bits, &no_extension].concat())
    }
}

/// Where a file does not state its size, this is the only sign that it was cut short.
fn whole_blocks(data: &[u8], block_size: usize) -> Result<&[u8]> {
    let (whole, rest) = data.split_at(data.len() - data.len() % block_size);
    let is_padding = whole.len() % 2 == 1 && rest == [0];
    ensure!(rest.is_empty() || is_padding, "it is cut short: it ends within a sample");
    Ok(whole)
}

/// 24 bits belong at the top of their 32, but arecord and hound put them at the bottom under the
/// same header. Only the byte that they leave empty tells the two apart.
fn raise_low_samples(data: &mut [u8]) {
    let (samples, _) = data.as_chunks_mut::<4>();
    let bottom_is_empty = samples.iter().all(|sample| sample[0] == 0);
    let top_is_empty = samples.iter().all(|sample| matches!(sample[3], 0 | 0xFF));
    if top_is_empty && !bottom_is_empty {
        for sample in samples {
            *sample = [0, sample[0], sample[1], sample[2]];
        }
    }
}

#[cfg(test)]
mod tests;
