//! Converts a sound to the rate that the network hears.

use std::f64::consts::PI;

use crate::spectrogram::RATE;

/// With a windowed sinc, which also removes what the new rate cannot hold.
pub fn resample(samples: Vec<f32>, rate: usize) -> Vec<f32> {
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
