//! Log-mel frames of a sound that may arrive in pieces.

use std::f32::consts::PI;
use std::sync::Arc;

use realfft::{RealFftPlanner, RealToComplex};

/// Samples a second. Recordings are converted to it.
pub const RATE: usize = 8000;
pub const BANDS: usize = 40;
/// 25 ms, every 10 ms.
pub const WINDOW: usize = 200;
const HOP: usize = 80;
const TRANSFORM: usize = 256;

pub type Frame = [f32; BANDS];

pub struct Spectrogram {
    transform: Arc<dyn RealToComplex<f32>>,
    /// The weight of each frequency bin in each band.
    filters: Vec<Vec<f32>>,
    /// From the start of the next frame on.
    pending: Vec<f32>,
}

impl Spectrogram {
    pub fn new() -> Self {
        let mel = |bin: usize| (1.0 + (bin * RATE) as f32 / TRANSFORM as f32 / 700.0).ln();
        let spacing = mel(TRANSFORM / 2) / (BANDS + 1) as f32;
        let triangle = |band: usize| {
            (0..=TRANSFORM / 2)
                .map(|bin| (1.0 - (mel(bin) / spacing - band as f32).abs()).max(0.0))
                .collect()
        };
        Self {
            transform: RealFftPlanner::new().plan_fft_forward(TRANSFORM),
            filters: (1..=BANDS).map(triangle).collect(),
            pending: Vec::new(),
        }
    }

    /// The frames that `samples` complete.
    pub fn push(&mut self, samples: &[f32]) -> Vec<Frame> {
        self.pending.extend(samples);
        let frames: Vec<Frame> =
            self.pending.windows(WINDOW).step_by(HOP).map(|window| self.frame(window)).collect();
        self.pending.drain(..frames.len() * HOP);
        frames
    }

    fn frame(&self, window: &[f32]) -> Frame {
        let mut tapered = self.transform.make_input_vec();
        let mut spectrum = self.transform.make_output_vec();
        for (i, (slot, sample)) in tapered.iter_mut().zip(window).enumerate() {
            *slot = sample * (PI * i as f32 / WINDOW as f32).sin().powi(2);
        }
        self.transform
            .process(&mut tapered, &mut spectrum)
            .expect("buffers that the transform made");
        std::array::from_fn(|band| {
            let power: f32 = self.filters[band]
                .iter()
                .zip(&spectrum)
                .map(|(weight, bin)| weight * bin.norm_sqr())
                .sum();
            // Fixed numbers, since a stream cannot wait for its own mean. Speech spans about -2 to 2.
            ((power + 1e-6).ln() + 5.0) / 4.0
        })
    }
}
