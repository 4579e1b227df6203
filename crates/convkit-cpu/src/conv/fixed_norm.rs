//! A norm by fixed moments, as one multiply-add in a convolution's last pass.

use convkit_geometry::conv::{Conv, ConvInputs};

use crate::float::Float;
use crate::norm::norm_factor;
use crate::simd::Simd;

/// Lanes of the widest vector.
const MOST_LANES: usize = 16;

/// `x * scale + shift`, for each channel of the output. Both tables end in a vector of zeros.
pub(super) struct FixedNorm<T> {
    scales: Vec<T>,
    shifts: Vec<T>,
    channels: usize,
    positions: usize,
}

impl<T: Float> FixedNorm<T> {
    /// That of `conv`'s epilogue, if it has one.
    pub(super) fn of(conv: &Conv, inputs: ConvInputs<&[T]>) -> Option<Self> {
        let epsilon = conv.epilogue.norm?;
        let [gamma, beta, mean, variance] = inputs.norm()?;
        let [_, channels, positions] = conv.geometry.result_layout(conv.pass());
        let mut scales = vec![T::ZERO; channels + MOST_LANES];
        let mut shifts = scales.clone();
        for channel in 0..channels {
            let scale = gamma[channel].into() * norm_factor(variance[channel].into(), epsilon);
            scales[channel] = T::from_f64(scale);
            shifts[channel] = T::from_f64(beta[channel].into() - mean[channel].into() * scale);
        }
        Some(Self { scales, shifts, channels, positions })
    }

    /// Normalises `values` of one channel, the first of which is element `at` of the output.
    #[inline(always)]
    pub(super) fn apply_to_row(&self, at: usize, values: &mut [T]) {
        let channel = self.channel_at(at);
        let scale = self.scales[channel];
        let shift = self.shifts[channel];
        values.iter_mut().for_each(|value| *value = *value * scale + shift);
    }

    /// The scales and the shifts of the channels from that of element `at` on.
    #[inline(always)]
    pub(super) fn of_lanes<S: Simd<Elem = T>>(&self, simd: S, at: usize) -> [S::Vector; 2] {
        let channel = self.channel_at(at);
        [simd.load(&self.scales[channel..]), simd.load(&self.shifts[channel..])]
    }

    #[inline(always)]
    fn channel_at(&self, at: usize) -> usize {
        at / self.positions % self.channels
    }
}
