//! A norm by fixed moments, as one multiply-add in a convolution's last pass.

use convkit_geometry::conv::{Conv, ConvInputs};

use crate::float::Float;
use crate::norm::norm_factor;
use crate::simd::Simd;
use crate::storage::Values;

/// `x * scale + shift`, for each channel of the output.
pub(super) struct FixedNorm<T> {
    scales: Vec<T>,
    shifts: Vec<T>,
}

impl<T: Float> FixedNorm<T> {
    /// That of `conv`'s epilogue, if it has one.
    pub(super) fn of(conv: &Conv, inputs: ConvInputs<Values<T>>) -> Option<Self> {
        let epsilon = conv.epilogue.norm?;
        let [gamma, beta, mean, variance] = inputs.norm()?.map(|values| values.full());
        let mut scales = vec![T::ZERO; gamma.len()];
        let mut shifts = scales.clone();
        for channel in 0..gamma.len() {
            let scale = gamma[channel].into() * norm_factor(variance[channel].into(), epsilon);
            scales[channel] = T::from_f64(scale);
            shifts[channel] = T::from_f64(beta[channel].into() - mean[channel].into() * scale);
        }
        Some(Self { scales, shifts })
    }

    /// The scale and the shift.
    #[inline(always)]
    pub(super) fn of_channel(&self, channel: usize) -> [T; 2] {
        [self.scales[channel], self.shifts[channel]]
    }

    /// The scales and the shifts from `channel` on.
    #[inline(always)]
    pub(super) fn of_lanes<S: Simd<Elem = T>>(&self, simd: S, channel: usize) -> [S::Vector; 2] {
        [simd.load_partial(&self.scales[channel..]), simd.load_partial(&self.shifts[channel..])]
    }
}
