//! The choice of kernel.

use convkit_geometry::resample::Resample;

use super::{plane_lanes, position_lanes, row_lanes, width_first};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

pub(crate) fn plan<S: Simd>(simd: S, operator: &Resample, context: &Context) -> AnyKernel<S::Elem> {
    if width_first::fits(operator) && context.picks(width_first::NAME, S::PERMUTES) {
        width_first::plan(simd, operator, context)
    } else if let Some(lines) = position_lanes::lines(operator)
        && context.picks(position_lanes::NAME, S::PERMUTES)
    {
        position_lanes::plan(simd, operator, lines, context)
    } else if plane_lanes::fits(operator) && context.picks(plane_lanes::NAME, true) {
        plane_lanes::plan(simd, operator, context)
    } else {
        row_lanes::plan(simd, operator, context)
    }
}
