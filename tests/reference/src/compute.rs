//! The right outputs of any operator.

use convkit_geometry::Op;
use convkit_geometry::activation::ActivationGrad;
use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::columns::{Fold, Unfold};
use convkit_geometry::operator::Named;

use crate::{activation, cat, columns, conv, glu, norm, pool, resample, row, sparse};

/// The outputs of `op`. Indices are held as f64 too.
pub fn compute(op: &Op, inputs: &Named<Vec<f64>>) -> Named<Vec<f64>> {
    let only = |output| vec![("output", output)];
    let all = match op {
        Op::Activate(operator) => only(activation::apply(operator.activation, &inputs["input"])),
        Op::ActivationGrad(ActivationGrad { activation, .. }) => {
            only(activation::chain(*activation, &inputs["argument"], &inputs["grad"]))
        }
        Op::Cat(operator) => only(cat::forward(operator, inputs)),
        Op::CatGrad(operator) => only(cat::gradient(operator, &inputs["input"])),
        Op::ChannelSum(operator) => only(channel_sum(operator, &inputs["input"])),
        Op::Conv(operator) => conv::fused(operator, inputs),
        Op::ConvWeightGrad(operator) => only(conv::weight_grad(operator, inputs)),
        Op::Fold(Fold { geometry }) => only(columns::compute(geometry, true, &inputs["input"])),
        Op::Glu(operator) => only(glu::forward(operator, &inputs["input"])),
        Op::GluGrad(operator) => {
            only(glu::gradient(&operator.glu, &inputs["input"], &inputs["grad"]))
        }
        Op::MaxPool(operator) => pool::max(&operator.geometry, &inputs["input"]),
        Op::MaxPoolGrad(operator) => only(pool::max_grad(&operator.geometry, inputs)),
        Op::Moments(operator) => norm::moments(&operator.geometry, &inputs["input"]),
        Op::Norm(operator) => only(norm::forward(&operator.geometry, inputs)),
        Op::NormByOwnMoments(operator) => norm::by_own_moments(&operator.norm.geometry, inputs),
        Op::NormGrad(operator) => norm::gradients(&operator.geometry, inputs),
        Op::Resample(operator) => only(resample::compute(operator, &inputs["input"])),
        Op::Row(operator) => only(row::forward(&operator.geometry, inputs)),
        Op::RowGrad(operator) => row::gradients(&operator.geometry, inputs),
        Op::SparseConv(operator) => only(sparse::conv(operator, inputs)),
        Op::SparseMax(operator) => only(sparse::max(&operator.geometry, inputs)),
        Op::SparseMaxGrad(operator) => only(sparse::max_grad(&operator.geometry, inputs)),
        Op::SparseSum(operator) => only(sparse::sum(operator, &inputs["input"])),
        Op::SparseWeightGrad(operator) => only(sparse::weight_grad(&operator.geometry, inputs)),
        Op::Unfold(Unfold { geometry }) => {
            only(columns::compute(geometry, false, &inputs["input"]))
        }
    };
    let mut all: Named<_> = all.into_iter().collect();
    op.outputs().map(|name, _| all.take(name).expect("an answer for each output"))
}

fn channel_sum(operator: &ChannelSum, input: &[f64]) -> Vec<f64> {
    let [_, channels, positions] = operator.input.by_channel();
    let mut sums = vec![0.0; channels];
    for (at, value) in input.iter().enumerate() {
        sums[at / positions % channels] += value;
    }
    sums
}
