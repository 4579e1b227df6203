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
use crate::empty::zeros_from;
use crate::flat::{narrowed, widened};
use crate::long_sums::channel_sums;
pub use crate::norm::generic::{batch_norm, batch_norm_fixed, group_norm};
use crate::operands::result_dtype;
pub use crate::row::generic::row_conv;
pub use crate::sparse::generic::{sparse_conv, sparse_pool};
use crate::{columns, norm, row, sparse};

/// The default body of `ConvkitBackend::convkit_run`. Each family works on flat, widened tensors.
pub(crate) fn run<B: Backend>(op: &Op, operands: Vec<FloatTensor<B>>) -> Vec<FloatTensor<B>> {
    log::trace!("{op}: generic");
    let shapes = op.result_shapes();
    let dtype = result_dtype(op, operands[0].dtype());
    let is_empty = |operand: &FloatTensor<B>| operand.shape().num_elements() == 0;
    let has_bias = matches!(op, Op::SparseConv(..)) && operands.len() == 3;
    if op.result_lens().iter().all(|&len| len == 0) || (operands.iter().any(is_empty) && !has_bias)
    {
        let zeros = |shape: Vec<usize>| zeros_from::<B>(&operands, shape.into(), dtype);
        return shapes.into_iter().map(zeros).collect();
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
        Op::ChannelSum(layout) => vec![channel_sums(first().reshape(*layout))],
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

    fn results<T: burn::tensor::Element>(sample: &Sample) -> Vec<Vec<f64>> {
        let tensor = |values: &Vec<f64>| {
            FlexTensor::from_data(TensorData::new(values.clone(), [values.len()]).convert::<T>())
        };
        let values = |result: FlexTensor| match result.shape().num_elements() {
            0 => Vec::new(),
            _ => result.into_data().iter().collect(),
        };
        run::<Flex>(&sample.op, sample.operands.iter().map(tensor).collect())
            .into_iter()
            .map(values)
            .collect()
    }

    fn random_geometries_match_the_reference(family: Family) {
        let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
        for _ in 0..setting("CONVKIT_GEOMETRIES", 60) {
            for op in family.random(&mut rng) {
                let sample = Sample::new(&mut rng, op);
                sample.assert_results(&results::<f64>(&sample), 1e-11, "the generic path");
            }
        }
    }

    fn long_sums_are_as_accurate_as_short_ones(family: Family) {
        for sample in family.long_sums(&mut Rng::with_seed(3)) {
            sample.assert_results(
                &results::<f32>(&sample),
                sample.f32_tolerance(),
                "the generic path",
            );
        }
    }

    convkit_reference::for_every_family!(
        random_geometries_match_the_reference,
        long_sums_are_as_accurate_as_short_ones
    );
}
