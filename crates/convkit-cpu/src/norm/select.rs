//! The choice of kernel, which is the same for the three passes.

use convkit_geometry::norm::{Moments, Norm, NormGeometry, NormGrad, Sets};

use super::{columns, sectioned, set_lanes, whole_sets};
use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;

/// Below this many values, a plane costs less to move than to begin.
const TINY_PLANE: usize = 32;
/// Enough sets to fill half of the widest vector.
const SOME_SETS: usize = 8;
/// The most values in a set that one task takes whole. Fewer sets would leave threads idle.
const LARGEST_WHOLE_SET: usize = 256 << 10;

enum Method {
    Columns,
    Sectioned,
    SetLanes,
    WholeSets,
}

pub(crate) fn plan_moments<S: Simd>(
    simd: S,
    moments: &Moments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    match method(&moments.geometry, context) {
        Method::Columns => columns::plan_moments(simd, moments, context),
        Method::Sectioned => sectioned::plan_moments(simd, moments, context),
        Method::SetLanes => set_lanes::plan_moments(simd, moments, context),
        Method::WholeSets => whole_sets::plan_moments(simd, moments, context),
    }
}

pub(crate) fn plan<S: Simd>(simd: S, norm: &Norm, context: &Context) -> AnyKernel<S::Elem> {
    match method(&norm.geometry, context) {
        Method::Columns => columns::plan(simd, norm, context),
        Method::Sectioned => sectioned::plan(simd, norm, context),
        Method::SetLanes => set_lanes::plan(simd, norm, context),
        Method::WholeSets => whole_sets::plan(simd, norm, context),
    }
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    match method(&operator.geometry, context) {
        Method::Columns => columns::plan_grad(simd, operator, context),
        Method::Sectioned => sectioned::plan_grad(simd, operator, context),
        Method::SetLanes => set_lanes::plan_grad(simd, operator, context),
        Method::WholeSets => whole_sets::plan_grad(simd, operator, context),
    }
}

fn method(geometry: &NormGeometry, context: &Context) -> Method {
    let [_, _, positions] = geometry.layout();
    let is_tiny = positions < TINY_PLANE;
    let has_some_sets = geometry.set_count() >= SOME_SETS;
    let is_rows = positions == 1 && matches!(geometry.sets(), Sets::Channels | Sets::Fixed);
    let suits_lanes = is_tiny && has_some_sets && !is_rows;
    let suits_whole = !is_tiny && has_some_sets && geometry.set_len() <= LARGEST_WHOLE_SET;
    if columns::fits(geometry) && context.picks(columns::NAME, !is_tiny) {
        Method::Columns
    } else if !whole_sets::fits(geometry)
        || set_lanes::fits(geometry) && context.picks(set_lanes::NAME, suits_lanes)
    {
        Method::SetLanes
    } else if context.picks(whole_sets::NAME, suits_whole) {
        Method::WholeSets
    } else {
        Method::Sectioned
    }
}
