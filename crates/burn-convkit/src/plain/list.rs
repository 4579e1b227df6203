//! The list that leads from an [`Op`] to its kernel.

use burn::prelude::*;
use convkit_geometry::Op;

use super::kernel::run_kernel;
use crate::operands::Tensors;

/// The outputs of `op`, on the generic path.
pub(crate) fn run<B: Backend>(op: &Op, inputs: Tensors<B>) -> Tensors<B> {
    match op {
        Op::Activate(operator) => run_kernel::<B>(op, operator, inputs),
        Op::ActivationGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Cat(operator) => run_kernel::<B>(op, operator, inputs),
        Op::CatGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::ChannelSum(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Conv(operator) => run_kernel::<B>(op, operator, inputs),
        Op::ConvWeightGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Fold(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Glu(operator) => run_kernel::<B>(op, operator, inputs),
        Op::GluGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::MaxPool(operator) => run_kernel::<B>(op, operator, inputs),
        Op::MaxPoolGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Moments(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Norm(operator) => run_kernel::<B>(op, operator, inputs),
        Op::NormByOwnMoments(operator) => run_kernel::<B>(op, operator, inputs),
        Op::NormGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Resample(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Row(operator) => run_kernel::<B>(op, operator, inputs),
        Op::RowGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::SparseConv(operator) => run_kernel::<B>(op, operator, inputs),
        Op::SparseMax(operator) => run_kernel::<B>(op, operator, inputs),
        Op::SparseMaxGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::SparseSum(operator) => run_kernel::<B>(op, operator, inputs),
        Op::SparseWeightGrad(operator) => run_kernel::<B>(op, operator, inputs),
        Op::Unfold(operator) => run_kernel::<B>(op, operator, inputs),
    }
}
