//! Picks the kernel of a convolution, by what would fill the lanes of a vector best.

use convkit_geometry::conv::{Conv, ConvWeightGrad, Pass};

use super::correlation::{Correlation, volume};
use super::direct::{self, ChannelLanes, PositionLanes};
use super::{depthwise, depthwise_lanes, gemm, weight_grad, winograd};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

/// With no more terms in each sum, as in a network's stem, transposing the sums would dominate.
const SHORT_SUM: usize = 48;

pub(crate) fn plan<S: Simd>(simd: S, conv: &Conv, context: &Context) -> AnyKernel<S::Elem> {
    if let Some(tiles) = conv.geometry.winograd() {
        return winograd::plan(simd, conv, tiles, context);
    }
    let correlation = Correlation::new(&conv.geometry, conv.pass());
    if context.picks(depthwise_lanes::NAME, correlation.groups >= S::LANES / 2)
        && let Some(blocking) = depthwise_lanes::blocking::<S>(&correlation, &context.tuning)
    {
        return depthwise_lanes::plan(simd, correlation, blocking, conv, context);
    }
    if context.picks(depthwise::NAME, true)
        && let Some(planes) = depthwise::task_planes::<S>(&correlation, &context.tuning)
    {
        return depthwise::plan(simd, correlation, planes, conv, context);
    }

    let fill = Fill::of::<S>(&correlation);
    if gemm::fits(&correlation)
        && context.picks(gemm::NAME, correlation.result_channels * volume(correlation.phases()) > 1)
    {
        return gemm::plan(simd, correlation, conv, context);
    }
    // A 1x1 kernel sees one long row, and its sums then need no transpose.
    let is_long_row = conv.geometry.is_pointwise() && fill.positions >= 0.85 * fill.channels;
    let terms = correlation.source_channels * correlation.taps;
    let is_stem = !conv.transposed && terms <= SHORT_SUM && fill.positions >= 0.85;
    if context.picks(PositionLanes::NAME, fill.has_few_channels || is_long_row || is_stem) {
        direct::plan::<S, PositionLanes>(simd, correlation, conv, context)
    } else {
        direct::plan::<S, ChannelLanes>(simd, correlation, conv, context)
    }
}

pub(crate) fn plan_weight_grad<S: Simd>(
    simd: S,
    ConvWeightGrad { geometry }: &ConvWeightGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    if let Some(tiles) = geometry.winograd() {
        return winograd::plan_weight_grad(simd, geometry, tiles, context);
    }
    let correlation = Correlation::new(geometry, Pass::WeightGrad);
    if context.picks(depthwise_lanes::NAME, correlation.groups >= S::LANES / 2)
        && let Some(blocking) = depthwise_lanes::blocking::<S>(&correlation, &context.tuning)
    {
        return depthwise_lanes::plan_weight_grad(simd, correlation, blocking, context);
    }
    if gemm::fits(&correlation)
        && context.picks(gemm::NAME, !Fill::of::<S>(&correlation).has_few_channels)
    {
        return gemm::plan_weight_grad(simd, correlation, context);
    }
    if context.picks(PositionLanes::NAME, Fill::of::<S>(&correlation).has_few_channels) {
        weight_grad::by_position_lanes(simd, correlation, context)
    } else {
        weight_grad::by_channel_lanes(simd, correlation, context)
    }
}

/// The fraction of the lanes that would do useful work.
struct Fill {
    /// If they held a group's result channels.
    channels: f64,
    /// If they held the positions of a row.
    positions: f64,
    /// As in strided depthwise layers, heads, and a stem's input gradient.
    has_few_channels: bool,
}

impl Fill {
    fn of<S: Simd>(correlation: &Correlation) -> Self {
        let filled = |len: usize| len as f64 / len.next_multiple_of(S::LANES) as f64;
        let channels = filled(correlation.result_channels);
        let positions = filled(correlation.cells()[3]);
        let has_few_channels = channels < 0.7 * positions || correlation.result_channels == 1;
        Self { channels, positions, has_few_channels }
    }
}
