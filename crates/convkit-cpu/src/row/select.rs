//! Picks the kernel of a row convolution.

use convkit_geometry::row::{Row, RowGrad};

use super::blocking::Blocking;
use super::layout::{ChannelLanes, Layout, TimeLanes};
use super::{across_channels, along_time, backward, few_taps, staged};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

pub(crate) fn plan<S: Simd>(
    simd: S,
    Row { geometry, .. }: &Row,
    context: &Context,
) -> AnyKernel<S::Elem> {
    // The other kernels read the input where it lies.
    let must_stage = context.has_half_types;
    if !must_stage
        && few_taps::fits(geometry)
        && context.picks(few_taps::NAME, geometry.channels() >= 2 * S::LANES)
    {
        return few_taps::plan(simd, geometry, context);
    }
    let steps = geometry.time().output;
    if geometry.channels_first() {
        let blocking = Blocking::<S, TimeLanes>::new(simd, context, geometry, steps);
        if context.picks(along_time::NAME, true) && !must_stage && fits_one_loop(&blocking) {
            return along_time::plan(blocking);
        }
        staged::plan(blocking)
    } else {
        let blocking = Blocking::<S, ChannelLanes>::new(simd, context, geometry, steps);
        if context.picks(across_channels::NAME, true) && !must_stage && fits_one_loop(&blocking) {
            return across_channels::plan(blocking);
        }
        staged::plan(blocking)
    }
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &RowGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    if operator.geometry.channels_first() {
        backward::plan::<S, TimeLanes>(simd, operator, context)
    } else {
        backward::plan::<S, ChannelLanes>(simd, operator, context)
    }
}

/// A widely dilated kernel does not, since its windows are mostly steps that it skips.
fn fits_one_loop<S: Simd, L: Layout<S>>(blocking: &Blocking<S, L>) -> bool {
    let time = blocking.geometry.time();
    time.stride == 1
        && time.dilation <= 8
        && blocking.strips.strips.len() == 1
        && blocking.geometry.channels() >= L::WIDTH
}
