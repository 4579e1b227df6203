//! Ten made-up words, each a pair of gliding tones, said at varying pitch, pace and loudness.

use std::f32::consts::{PI, TAU};

use fastrand::Rng;

use crate::recording::Recording;
use crate::spectrogram::RATE;

const TAKES: usize = 30;

pub fn recordings(rng: &mut Rng) -> Vec<Recording> {
    let names = (0..10).flat_map(|digit| (0..TAKES).map(move |take| (digit, take)));
    names.map(|(digit, take)| Recording { digit, take, samples: word(digit, rng) }).collect()
}

/// Digits 5 to 9 are 0 to 4 backwards, so only the order in time tells them apart.
fn word(digit: usize, rng: &mut Rng) -> Vec<f32> {
    let glides = [
        [300.0, 700.0],
        [2400.0 - 300.0 * (digit % 5) as f32, 1100.0 + 450.0 * (digit % 5) as f32],
    ];
    let len = rng.usize(RATE / 4..RATE / 2);
    let pitch = 0.93 + 0.14 * rng.f32();
    let loudness = 0.05 + 0.3 * rng.f32();
    let mut phases = [0.0; 2];
    let sample = |index: usize| {
        let progress = index as f32 / len as f32;
        let along = if digit < 5 { progress } else { 1.0 - progress };
        for (phase, [from, to]) in phases.iter_mut().zip(glides) {
            *phase = (*phase + TAU * pitch * (from + (to - from) * along) / RATE as f32) % TAU;
        }
        loudness * (PI * progress).sin() * (phases[0].sin() + phases[1].sin())
            + 0.02 * (rng.f32() - 0.5)
    };
    (0..len).map(sample).collect()
}
