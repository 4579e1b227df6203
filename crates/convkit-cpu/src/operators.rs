//! The list of every operator's planner.

use convkit_geometry::Op;

use crate::context::Context;
use crate::kernel::AnyKernel;
use crate::simd::Simd;
use crate::{activation, cat, channel_sum, columns, conv, glu, norm, pool, resample, row, sparse};

/// The kernel that `context` forces, if that can compute `op`, or else some other that can.
pub(crate) fn plan<S: Simd>(simd: S, op: &Op, context: &Context) -> AnyKernel<S::Elem> {
    match op {
        Op::Activate(operator) => activation::plan(simd, operator, context),
        Op::ActivationGrad(operator) => activation::plan_grad(simd, operator, context),
        Op::Cat(operator) => cat::plan(simd, operator, context),
        Op::CatGrad(operator) => cat::plan_grad(simd, operator, context),
        Op::ChannelSum(operator) => channel_sum::plan(simd, operator, context),
        Op::Conv(operator) => conv::plan(simd, operator, context),
        Op::ConvWeightGrad(operator) => conv::plan_weight_grad(simd, operator, context),
        Op::Fold(operator) => columns::plan_fold(simd, operator, context),
        Op::Glu(operator) => glu::plan(simd, operator, context),
        Op::GluGrad(operator) => glu::plan_grad(simd, operator, context),
        Op::MaxPool(operator) => pool::plan_max(simd, operator, context),
        Op::MaxPoolGrad(operator) => pool::plan_max_grad(operator, context),
        Op::Moments(operator) => norm::plan_moments(simd, operator, context),
        Op::Norm(operator) => norm::plan(simd, operator, context),
        Op::NormByOwnMoments(operator) => norm::plan_by_own_moments(simd, operator, context),
        Op::NormGrad(operator) => norm::plan_grad(simd, operator, context),
        Op::Resample(operator) => resample::plan(simd, operator, context),
        Op::Row(operator) => row::plan(simd, operator, context),
        Op::RowGrad(operator) => row::plan_grad(simd, operator, context),
        Op::SparseConv(operator) => sparse::plan_conv(simd, operator, context),
        Op::SparseMax(operator) => sparse::plan_max(simd, operator, context),
        Op::SparseMaxGrad(operator) => sparse::plan_max_grad(simd, operator, context),
        Op::SparseSum(operator) => sparse::plan_sum(simd, operator, context),
        Op::SparseWeightGrad(operator) => sparse::plan_weight_grad(simd, operator, context),
        Op::Unfold(operator) => columns::plan_unfold(simd, operator, context),
    }
}
