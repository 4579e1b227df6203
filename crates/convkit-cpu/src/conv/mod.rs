//! Dense convolution.
//!
//! The forward pass and the input gradient are the same `correlation`. A task copies the
//! zero-padded box of the source that it needs into a `slab`, and microkernels read windows from
//! it through offset tables, so no column matrix exists. `Kernel` lists these direct paths;
//! `winograd` is the other algorithm.

mod blocking;
mod channel_lanes;
mod correlation;
mod cost;
mod depthwise;
mod position_lanes;
mod slab;
mod weight_grad;
mod winograd;

use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::Element;
use crate::simd::Simd;
use correlation::Correlation;
pub use cost::fastest;

/// What the lanes of a vector hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kernel {
    /// Neighbouring result channels. The general path: no lane is wasted, whatever the image size,
    /// stride or number of source channels.
    ChannelLanes,
    /// Neighbouring positions, where a group has too few result channels to fill a vector:
    /// strided depthwise layers, heads, and a stem's input gradient.
    PositionLanes,
    /// Neighbouring positions of the flattened volume, for 1x1x1 kernels. Nothing is transposed.
    Pointwise,
    /// Neighbouring positions, where each sum is so short that transposing it would dominate.
    Stem,
    /// Neighbouring positions of one channel, in several rows that share their loads.
    Depthwise,
}

impl Kernel {
    fn select<S: Simd>(geometry: &ConvGeometry, pass: Pass, correlation: &Correlation) -> Self {
        let filled = |len: usize| len as f64 / len.next_multiple_of(S::LANES) as f64;
        let channels = filled(correlation.result_channels);
        let positions = filled(correlation.cells()[3]);
        if pass != Pass::WeightGrad && depthwise::task_planes::<S>(correlation).is_some() {
            Self::Depthwise
        } else if geometry.is_pointwise()
            && pass != Pass::WeightGrad
            && positions >= 0.85 * channels
        {
            Self::Pointwise
        } else if channels < 0.7 * positions || correlation.result_channels == 1 {
            Self::PositionLanes
        } else if pass == Pass::Forward
            && correlation.source_channels * correlation.taps <= 48
            && positions >= 0.85
        {
            Self::Stem
        } else {
            Self::ChannelLanes
        }
    }
}

pub(crate) fn run<S: Simd>(
    simd: S,
    geometry: &ConvGeometry,
    pass: Pass,
    operands: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    if geometry.batch() == 0 {
        return vec![S::Elem::ZERO; geometry.result_len(pass)];
    }

    if let Some(tiles) = geometry.winograd() {
        log::trace!("{pass:?} of {geometry}: Winograd{tiles:?} on {}", S::NAME);
        return winograd::run(simd, geometry, tiles, pass, operands, bias);
    }
    let correlation = Correlation::new(geometry, pass);
    let kernel = Kernel::select::<S>(geometry, pass, &correlation);
    log::trace!("{pass:?} of {geometry}: {kernel:?} on {}", S::NAME);
    match (pass, kernel) {
        (Pass::WeightGrad, Kernel::ChannelLanes) => {
            weight_grad::by_channel_lanes(simd, &correlation, operands)
        }
        (Pass::WeightGrad, _) => weight_grad::by_position_lanes(simd, &correlation, operands),
        (_, Kernel::ChannelLanes) => channel_lanes::run(simd, &correlation, operands, bias),
        (_, Kernel::Depthwise) => depthwise::run(simd, &correlation, operands, bias),
        _ => position_lanes::run(simd, &correlation, operands, bias),
    }
}
