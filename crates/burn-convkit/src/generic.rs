//! The operators in plain tensor operations, for any [`Backend`].
//!
//! These are many times slower than [`ops`](crate::ops). They serve backends that lack
//! [`ConvkitBackend`](crate::ConvkitBackend), and as a second opinion. Under `Autodiff`, Burn
//! differentiates them step by step; the `_backward` functions give the same gradients without
//! keeping the steps. [`Algorithm::Auto`](crate::Algorithm::Auto) means `Gemm` here.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Op;

pub use crate::columns::generic::{fold, unfold};
pub use crate::conv::generic::functions::{
    ConvGradients, conv, conv_backward, conv_transpose, conv_transpose_backward,
};
use crate::flat::{flatten, narrowed, widened};
pub use crate::norm::generic::{batch_norm, batch_norm_fixed, group_norm};
use crate::operands::result_dtype;
pub use crate::row::generic::row_conv;
pub use crate::sparse::generic::{sparse_conv, sparse_pool};
use crate::{columns, norm, row, sparse};

/// The default body of `ConvkitBackend::convkit_run`. Each family works on flat, widened tensors.
pub(crate) fn run<B: Backend>(op: &Op, operands: Vec<FloatTensor<B>>) -> Vec<FloatTensor<B>> {
    log::trace!("{op}: generic");
    let (given, device, shapes) =
        (operands[0].dtype(), B::float_device(&operands[0]), op.result_shapes());
    let dtype = result_dtype(op, given);
    // Several backends cannot multiply or reduce empty tensors.
    let is_empty = |operand: &FloatTensor<B>| operand.shape().num_elements() == 0;
    let has_bias = matches!(op, Op::SparseConv(..)) && operands.len() == 3;
    if op.result_lens().iter().all(|&len| len == 0) || (operands.iter().any(is_empty) && !has_bias)
    {
        return shapes
            .into_iter()
            .map(|shape| B::float_zeros(shape.into(), &device, dtype.into()))
            .collect();
    }

    let flat: Vec<_> = operands.into_iter().map(widened::<B>).collect();
    let first = || flat[0].clone();
    let results = match op {
        Op::Conv(geometry, pass) => vec![crate::conv::generic::run(geometry, *pass, &flat)],
        Op::SparseConv(map, channels, pass) => {
            vec![sparse::generic::conv(map, *channels, *pass, &flat)]
        }
        Op::SparsePool(map, channels, pool) => {
            vec![sparse::generic::pool(map, *channels, *pool, &flat)]
        }
        Op::ChannelSum(layout) => vec![flatten(first().reshape(*layout).sum_dim(2).sum_dim(0))],
        Op::Row(geometry) => vec![row::generic::forward(geometry, &flat)],
        Op::RowGrad(geometry, wanted) => row::generic::backward(geometry, *wanted, &flat),
        Op::Unfold(geometry) => vec![columns::generic::to_columns(geometry, first())],
        Op::Fold(geometry) => vec![columns::generic::to_image(geometry, first())],
        Op::Moments(geometry) => vec![norm::generic::moments(geometry, first())],
        Op::Norm(geometry) => vec![norm::generic::forward(geometry, &flat)],
        Op::NormGrad(geometry, wanted) => norm::generic::backward(geometry, *wanted, &flat),
    };
    results.into_iter().zip(shapes).map(|(result, shape)| narrowed(result, shape, dtype)).collect()
}

/// No public path reaches the gradient operations on a backend that has kernels.
#[cfg(all(test, feature = "flex"))]
mod tests {
    use burn::backend::Flex;
    use burn::backend::flex::FlexTensor;
    use convkit_reference::ops::Family;
    use convkit_reference::{Rng, Sample, setting};

    use super::*;

    fn random_geometries_match_the_reference(family: Family) {
        let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
        for _ in 0..setting("CONVKIT_GEOMETRIES", 60) {
            for op in family.random(&mut rng) {
                let sample = Sample::new(&mut rng, op);
                let tensor = |values: &Vec<f64>| {
                    FlexTensor::from_data(TensorData::new(values.clone(), [values.len()]))
                };
                let results = run::<Flex>(&sample.op, sample.operands.iter().map(tensor).collect());
                let values = |result: FlexTensor| match result.shape().num_elements() {
                    0 => Vec::new(),
                    _ => result.into_data().iter().collect(),
                };
                sample.assert_results(
                    &results.into_iter().map(values).collect::<Vec<_>>(),
                    1e-11,
                    "the generic path",
                );
            }
        }
    }

    convkit_reference::for_every_family!(random_geometries_match_the_reference);
}
