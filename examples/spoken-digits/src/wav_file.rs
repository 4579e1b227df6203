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

const CUT_SHORT: &str = "it is cut short: it ends within a sample";
const AMBIGUOUS_ALIGNMENT: &str = "its 24 bits could lie at either end of their 32, and are read \
    from the bottom; if they lie at the top, this very quiet sound comes out 256 times too loud";

#[derive(Debug, PartialEq)]
pub struct Sound {
    pub rate: usize,
    /// The mean of the channels, from -1 to 1.
    pub samples: Vec<f32>,
    /// What had to be guessed.
    pub warning: Option<&'static str>,
}

pub fn decode(file: &[u8]) -> Result<Sound> {
    let chunks = Chunks::find(file)?;
    let format = Format::parse(chunks.format)?;
    let plain_format = format.plain_chunk()?;
    let (mut data, frame_count) = format.whole_blocks(chunks.data)?;
    let warning = if format.has_24_bits_in_32() { raise_low_samples(&mut data) } else { None };
    let plain = Chunks { format: &plain_format, data: &data }.to_file()?;

    let interleaved = interleaved_samples(plain)?;
    let frames = interleaved.chunks(format.channels.into()).take(frame_count);
    let samples = frames.map(|frame| frame.iter().sum::<f32>() / frame.len() as f32).collect();
    Ok(Sound { rate: format.rate, samples, warning })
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
        // Symphonia takes at most 26 channels, and as one channel the samples keep their order.
        let before = [self.encoding, 1].map(u16::to_le_bytes);
        let rates = &self.chunk[4..12];
        let no_extension = 0;
        let sample_size = self.block_size / self.channels;
        let after = [sample_size, self.stored_bits(), no_extension].map(u16::to_le_bytes);
        Ok([before.as_flattened(), rates, after.as_flattened()].concat())
    }

    /// The data as whole blocks, which are all that Symphonia reads, and how many frames are sound.
    fn whole_blocks(&self, data: &[u8]) -> Result<(Vec<u8>, usize)> {
        let block_size = usize::from(self.block_size);
        let (whole, rest) = data.split_at(data.len() - data.len() % block_size);
        let frames_in_a_block = self.frames_in(block_size).context("its blocks are too small")?;
        let frames = whole.len() / block_size * frames_in_a_block;
        let is_padding = whole.len() % 2 == 1 && rest == [0];
        if rest.is_empty() || is_padding {
            return Ok((whole.to_vec(), frames));
        }
        // Where a file does not state its size, this is the only sign that it was cut short.
        let last_frames = self.frames_in(rest.len()).context(CUT_SHORT)?;
        let mut filled = data.to_vec();
        filled.resize(whole.len() + block_size, 0);
        Ok((filled, frames + last_frames))
    }

    /// In a block of this size. Only ADPCM may have a shorter one, down to its header.
    fn frames_in(&self, bytes: usize) -> Option<usize> {
        let channels = usize::from(self.channels);
        match self.encoding {
            MS_ADPCM => Some(2 + bytes.checked_sub(7 * channels)? * 2 / channels),
            IMA_ADPCM if channels == 1 => Some(1 + bytes.checked_sub(4)? * 2),
            // The channels take turns, with eight samples in four bytes.
            IMA_ADPCM => Some(1 + bytes.checked_sub(4 * channels)? / (4 * channels) * 8),
            _ => (bytes == usize::from(self.block_size)).then_some(1),
        }
    }
}

/// 24 bits belong at the top of their 32, but arecord and hound put them at the bottom under the
/// same header. Only the byte that they leave empty tells the two apart. Warns if both bytes are.
fn raise_low_samples(data: &mut [u8]) -> Option<&'static str> {
    let (samples, _) = data.as_chunks_mut::<4>();
    let is_silent = samples.iter().all(|sample| *sample == [0; 4]);
    let bottom_is_empty = samples.iter().all(|sample| sample[0] == 0);
    let top_is_empty = samples.iter().all(|sample| matches!(sample[3], 0 | 0xFF));
    if is_silent || !top_is_empty {
        return None;
    }
    // Widened 16-bit sound is likelier than speech that never reaches 1/128 of full scale.
    for sample in samples {
        *sample = [0, sample[0], sample[1], sample[2]];
    }
    bottom_is_empty.then_some(AMBIGUOUS_ALIGNMENT)
}

#[cfg(test)]
mod tests;
