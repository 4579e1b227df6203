//! Recordings named `{digit}_{speaker}_{take}.wav`.

use std::f64::consts::PI;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use convkit_harness::visible_files;
use hound::{SampleFormat, WavReader};

use crate::spectrogram::{RATE, WINDOW};

pub struct Recording {
    pub digit: usize,
    pub take: usize,
    /// One channel at [`RATE`], from -1 to 1, and at least one frame long.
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
    let reader = WavReader::open(path)?;
    let spec = reader.spec();
    let interleaved: Vec<f32> = match spec.sample_format {
        SampleFormat::Float => reader.into_samples().collect::<Result<_, _>>()?,
        SampleFormat::Int => {
            let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
            reader
                .into_samples::<i32>()
                .map(|sample| Ok(sample? as f32 / full_scale))
                .collect::<hound::Result<_>>()?
        }
    };
    ensure!(!interleaved.is_empty(), "it has no samples");
    ensure!(
        interleaved.iter().all(|sample| sample.is_finite()),
        "it has a sample that is not finite"
    );
    ensure!(spec.sample_rate >= 1000, "its rate is {} Hz, too low for speech", spec.sample_rate);
    let channels = interleaved.chunks(spec.channels.into());
    let mono: Vec<f32> =
        channels.map(|frame| frame.iter().sum::<f32>() / frame.len() as f32).collect();
    let mut samples = resample(mono, spec.sample_rate as usize);
    samples.resize(samples.len().max(WINDOW), 0.0);
    Ok(Recording { digit, take, samples })
}

fn digit_and_take(name: &str) -> Option<(usize, usize)> {
    let (digit, rest) = name.split_once('_')?;
    Some((digit.parse().ok().filter(|&digit| digit < 10)?, rest.rsplit_once('_')?.1.parse().ok()?))
}

/// With a windowed sinc, which also removes what the new rate cannot hold.
fn resample(samples: Vec<f32>, rate: usize) -> Vec<f32> {
    /// Zero crossings on each side.
    const LOBES: f64 = 12.0;
    if rate == RATE {
        return samples;
    }
    let step = rate as f64 / RATE as f64;
    let width = step.max(1.0);
    let sample_at = |time: f64| {
        let near = (time - LOBES * width).ceil() as usize
            ..samples.len().min((time + LOBES * width).ceil() as usize);
        let weighted = near.map(|index| {
            let angle = PI * (index as f64 - time) / width;
            let sinc = if angle == 0.0 { 1.0 } else { angle.sin() / angle };
            f64::from(samples[index]) * sinc * (angle / (2.0 * LOBES)).cos().powi(2)
        });
        (weighted.sum::<f64>() / width) as f32
    };
    (0..(samples.len() as f64 / step).ceil() as usize)
        .map(|index| sample_at(index as f64 * step))
        .collect()
}

#[test]
fn every_usual_format_gives_the_same_sound() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("7_van_der_berg_12.WAV");
    let tone = |hertz: f64, index: usize, rate: u32| {
        0.4 * (2.0 * PI * hertz * index as f64 / f64::from(rate)).sin()
    };
    for (sample_rate, channels, bits_per_sample, sample_format) in [
        (8000, 1, 8, SampleFormat::Int),
        (6000, 1, 16, SampleFormat::Int),
        (44_100, 2, 24, SampleFormat::Int),
        (16_000, 1, 32, SampleFormat::Int),
        (48_000, 6, 32, SampleFormat::Float),
    ] {
        let spec = hound::WavSpec { channels, sample_rate, bits_per_sample, sample_format };
        let mut writer = hound::WavWriter::create(&path, spec).unwrap();
        for index in
            (0..sample_rate as usize / 4).flat_map(|index| (0..channels).map(move |_| index))
        {
            // The second tone is too high for the new rate, and must not come back as a lower one.
            let value = tone(440.0, index, sample_rate)
                + if sample_rate > 8000 { tone(7000.0, index, sample_rate) } else { 0.0 };
            match sample_format {
                SampleFormat::Float => writer.write_sample(value as f32),
                SampleFormat::Int => writer.write_sample(
                    (value * 2f64.powi(i32::from(bits_per_sample) - 1)).round() as i32,
                ),
            }
            .unwrap();
        }
        writer.finalize().unwrap();
        let Recording { digit, take, samples } = read_folder(folder.path()).unwrap().remove(0);
        assert_eq!((digit, take, samples.len()), (7, 12, 2000));
        assert!(
            (100..1900)
                .all(|index| (f64::from(samples[index]) - tone(440.0, index, 8000)).abs() < 0.01),
            "{spec:?}"
        );
    }
}
