//! The choice of the forward kernel.

use convkit_geometry::pool::MaxPool;

use super::{channel_lanes, position_lanes};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

pub(crate) fn plan_max<S: Simd>(simd: S, pool: &MaxPool, context: &Context) -> AnyKernel<S::Elem> {
    match position_lanes::lines(&pool.geometry) {
        Some(lines) if context.picks(position_lanes::NAME, S::PERMUTES) => {
            position_lanes::plan(simd, pool, lines, context)
        }
        _ => channel_lanes::plan(simd, pool, context),
    }
}
