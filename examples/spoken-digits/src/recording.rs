//! Recordings named `{digit}_{speaker}_{take}.wav`.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use convkit_harness::visible_files;

use crate::resample::resample;
use crate::spectrogram::WINDOW;
use crate::wav_file;

pub struct Recording {
    pub digit: usize,
    pub take: usize,
    /// One channel at [`RATE`](crate::spectrogram::RATE), from -1 to 1, and at least one frame long.
    pub samples: Vec<f32>,
}

pub fn read_folder(folder: &Path) -> Result<Vec<Recording>> {
    let mut paths = visible_files(folder)?;
    paths.retain(|path| {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("wav"))
    });
    paths
        .iter()
        .map(|path| read(path).with_context(|| format!("cannot use {}", path.display())))
        .collect()
}

fn read(path: &Path) -> Result<Recording> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let (digit, take) =
        digit_and_take(&name).context("its name is not {digit}_{speaker}_{take}.wav")?;
    let sound = wav_file::decode(&fs::read(path)?)?;
    if let Some(warning) = sound.warning {
        eprintln!("warning: {}: {warning}", path.display());
    }
    ensure!(!sound.samples.is_empty(), "it has no samples");
    ensure!(
        sound.samples.iter().all(|sample| sample.is_finite()),
        "it has a sample that is not finite"
    );
    let mut samples = resample(sound.samples, sound.rate);
    samples.resize(samples.len().max(WINDOW), 0.0);
    Ok(Recording { digit, take, samples })
}

fn digit_and_take(name: &str) -> Option<(usize, usize)> {
    let (digit, rest) = name.split_once('_')?;
    Some((digit.parse().ok().filter(|&digit| digit < 10)?, rest.rsplit_once('_')?.1.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::riff::Chunks;

    fn tone(hertz: f64, index: u32, rate: u32) -> f64 {
        0.4 * (TAU * hertz * f64::from(index) / f64::from(rate)).sin()
    }

    /// A quarter of a second of 440 Hz, in 16 bits.
    fn wav_file(rate: u32) -> Vec<u8> {
        // The second tone is too high for the new rate, and must not come back as a lower one.
        let high = |index| if rate > 8000 { tone(7000.0, index, rate) } else { 0.0 };
        let values = (0..rate / 4).map(|index| tone(440.0, index, rate) + high(index));
        let data: Vec<u8> =
            values.flat_map(|value| ((value * 32_768.0).round() as i16).to_le_bytes()).collect();
        let format = [[1, 0, 1, 0], rate.to_le_bytes(), (2 * rate).to_le_bytes(), [2, 0, 16, 0]];
        Chunks { format: format.as_flattened(), data: &data }.to_file().unwrap()
    }

    #[test]
    fn every_usual_rate_gives_the_same_sound() {
        let folder = tempfile::tempdir().unwrap();
        for rate in [8000, 6000, 16_000, 44_100, 48_000] {
            fs::write(folder.path().join("7_van_der_berg_12.WAV"), wav_file(rate)).unwrap();
            let Recording { digit, take, samples } = read_folder(folder.path()).unwrap().remove(0);
            assert_eq!((digit, take, samples.len()), (7, 12, 2000));
            let error = |index| f64::from(samples[index as usize]) - tone(440.0, index, 8000);
            assert!((100..1900).all(|index| error(index).abs() < 0.01), "{rate} Hz");
        }
    }
}
