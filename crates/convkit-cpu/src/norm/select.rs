//! The choice of kernel, which is the same for the three passes.

use convkit_geometry::norm::{Moments, Norm, NormGeometry, NormGrad, Sets};

use super::{sectioned, set_lanes};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

/// Below this many values, a plane costs less to move than to begin.
const TINY_PLANE: usize = 32;
/// Enough sets to fill the lanes of several tasks.
const MANY_SETS: usize = 64;
/// Enough sets to fill half of the widest vector.
const SOME_SETS: usize = 8;

pub(crate) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let by_sets = takes_set_lanes(&moments.geometry, context);
    let plan = if by_sets { set_lanes::plan_moments } else { sectioned::plan_moments };
    plan(simd, moments, context)
}

pub(crate) fn plan<S: Simd>(simd: S, norm: &Norm, context: &Context) -> AnyKernel<S::Elem> {
    let by_sets = takes_set_lanes(&norm.geometry, context);
    let plan = if by_sets { set_lanes::plan } else { sectioned::plan };
    plan(simd, norm, context)
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let by_sets = takes_set_lanes(&operator.geometry, context);
    let plan = if by_sets { set_lanes::plan_grad } else { sectioned::plan_grad };
    plan(simd, operator, context)
}

fn takes_set_lanes(geometry: &NormGeometry, context: &Context) -> bool {
    let [_, _, positions] = geometry.layout();
    let sets = geometry.set_count();
    let is_faster = match geometry.sets() {
        Sets::Positions => return true,
        Sets::Channels | Sets::Fixed if positions == 1 => false,
        _ if positions < TINY_PLANE => sets >= SOME_SETS,
        _ => sets >= MANY_SETS,
    };
    set_lanes::fits(geometry) && context.picks(set_lanes::NAME, is_faster)
}
