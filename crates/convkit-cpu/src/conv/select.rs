//! Picks the kernel of a convolution, by what would fill the lanes of a vector best.

use convkit_geometry::conv::{Conv, ConvWeightGrad, Pass};

use super::correlation::{Correlation, volume};
use super::direct::{self, ChannelLanes, PositionLanes};
use super::{depthwise, depthwise_lanes, gemm, weight_grad, winograd};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

/// Rows of a product that fill the smallest register tile of the GEMM.
const GEMM_ROWS: usize = 4;
/// Result channels that repay unfolding each source value once more for a weight gradient.
const CHANNELS_FOR_A_COPY: usize = 16;
/// With more taps, a tile of the GEMM's weight gradient has too few result channels.
const MOST_GRAD_TAPS: usize = 256;

pub(crate) fn plan<S: Simd>(simd: S, conv: &Conv, context: &Context) -> AnyKernel<S::Elem> {
    if let Some(tiles) = conv.geometry.winograd() {
        return winograd::plan(simd, conv, tiles, context);
    }
    let correlation = Correlation::new(&conv.geometry, conv.pass());
    let fill = Fill::of::<S>(&correlation);
    if context.picks(depthwise::NAME, suits_rows::<S>(&correlation, &fill))
        && let Some(planes) = depthwise::task_planes::<S>(&correlation, &context.tuning)
    {
        return depthwise::plan(simd, correlation, planes, conv, context);
    }
    if context.picks(depthwise_lanes::NAME, fill.has_many_groups)
        && let Some(blocking) = depthwise_lanes::blocking::<S>(&correlation, &context.tuning)
    {
        return depthwise_lanes::plan(simd, correlation, blocking, conv, context);
    }
    if gemm::fits(&correlation) && context.picks(gemm::NAME, suits_gemm(&correlation, &fill)) {
        gemm::plan(simd, correlation, conv, context)
    } else if context.picks(PositionLanes::NAME, fill.has_few_channels) {
        direct::plan::<S, PositionLanes>(simd, correlation, conv, context)
    } else {
        direct::plan::<S, ChannelLanes>(simd, correlation, conv, context)
    }
}

/// Whether the lanes of a depthwise layer should hold positions rather than channels.
fn suits_rows<S: Simd>(correlation: &Correlation, fill: &Fill) -> bool {
    // A tall kernel gains more from sharing its loads between rows than a part-empty vector costs.
    let is_tall = correlation.taps >= 25 && fill.positions >= 0.85;
    // With narrow vectors, so does any kernel on long rows.
    let shortest_row = if is_tall { 24 } else { 32 };
    let has_long_rows = correlation.cells()[3] >= shortest_row;
    !fill.has_many_groups || if S::LANES >= 16 { is_tall } else { has_long_rows }
}

/// With few result channels, overlapping windows cost more to unfold than to multiply.
fn suits_gemm(correlation: &Correlation, fill: &Fill) -> bool {
    let channels = correlation.result_channels;
    let phases = volume(correlation.phases());
    let has_rows = channels * phases >= GEMM_ROWS || correlation.taps == 1;
    let is_cheap = correlation.overlap() == 1 || channels >= 3 * GEMM_ROWS;
    has_rows && is_cheap || channels > GEMM_ROWS && fill.positions < 0.7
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
    let fill = Fill::of::<S>(&correlation);
    if context.picks(depthwise_lanes::NAME, fill.has_many_groups)
        && let Some(blocking) = depthwise_lanes::blocking::<S>(&correlation, &context.tuning)
    {
        return depthwise_lanes::plan_weight_grad(simd, correlation, blocking, context);
    }
    let repays_unfolding =
        (correlation.overlap() - 1) * CHANNELS_FOR_A_COPY <= correlation.result_channels;
    if correlation.taps <= MOST_GRAD_TAPS
        && context.picks(gemm::NAME, repays_unfolding && !fill.has_few_channels)
    {
        gemm::plan_weight_grad(simd, correlation, context)
    } else if context.picks(PositionLanes::NAME, fill.has_few_channels) {
        weight_grad::by_position_lanes(simd, correlation, context)
    } else {
        weight_grad::by_channel_lanes(simd, correlation, context)
    }
}

/// The fraction of the lanes that would do useful work.
struct Fill {
    /// If they held the positions of a row.
    positions: f64,
    /// As in strided depthwise layers, heads, and a stem's input gradient.
    has_few_channels: bool,
    /// Enough to fill half the lanes.
    has_many_groups: bool,
}

impl Fill {
    fn of<S: Simd>(correlation: &Correlation) -> Self {
        let filled = |len: usize| len as f64 / len.next_multiple_of(S::LANES) as f64;
        let channels = filled(correlation.result_channels);
        let positions = filled(correlation.cells()[3]);
        let has_few_channels = channels < 0.7 * positions || correlation.result_channels == 1;
        Self { positions, has_few_channels, has_many_groups: 2 * correlation.groups >= S::LANES }
    }
}
