//! The backward pass against finite differences, and its place in Burn's graph.

use burn::backend::autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn::backend::{Autodiff, Flex, NdArray};
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::backend::AutodiffBackend;
use burn_convkit::Activation;
use burn_convkit::ops::{
    ConvOptions, ConvTransposeOptions, NormOptions, RowConvOptions, conv_transpose3d, conv3d,
    group_norm, row_conv,
};
use burn_convkit::{ConvkitBackend, generic};
use convkit_geometry::conv::Pass;
use convkit_harness::backward_from;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, random_values};

use crate::plans::{assert_own_passes, conv_plans};
use crate::support::*;

/// Compares the gradient of a curved loss with central differences in every entry, in f64.
fn check_differences<B: AutodiffBackend>(
    (input, weight, bias): ([usize; 5], [usize; 5], usize),
    operator: impl Fn(Tensor<B, 5>, Tensor<B, 5>, Option<Tensor<B, 1>>) -> Tensor<B, 5>,
) {
    const STEP: f64 = 1e-5;
    let mut rng = Rng::with_seed(4);
    let point = [input.iter().product(), weight.iter().product(), bias]
        .map(|len| random_values(&mut rng, len));
    let leaves = |point: [Vec<f64>; 3]| {
        point
            .map(|values| tensor::<B, 1>(values.clone(), [values.len()], DType::F64).require_grad())
    };
    let loss = |[x, w, b]: [Tensor<B, 1>; 3]| {
        operator(x.reshape(input), w.reshape(weight), Some(b)).sin().sum()
    };

    let tracked = leaves(point.clone());
    let grads = loss(tracked.clone()).backward();
    for (operand, leaf) in tracked.iter().enumerate() {
        let nudged = |entry: usize, step: f64| {
            let mut point = point.clone();
            point[operand][entry] += step;
            values(loss(leaves(point)))[0]
        };
        let slopes: Vec<f64> = (0..point[operand].len())
            .map(|i| (nudged(i, STEP) - nudged(i, -STEP)) / (2.0 * STEP))
            .collect();
        let grad = leaf.grad(&grads).unwrap();
        assert_eq!(grad.dtype(), DType::F64);
        assert_close(&values(grad), &slopes, 1e-7);
    }
}

const CONV: ([usize; 5], [usize; 5], usize) = ([2, 4, 3, 4, 5], [6, 2, 2, 3, 2], 6);
const TRANSPOSE: ([usize; 5], [usize; 5], usize) = ([2, 4, 2, 2, 3], [4, 3, 2, 3, 2], 6);

fn awkward() -> (ConvOptions<3>, ConvTransposeOptions<3>) {
    let stride = [1, 2, 3];
    let dilation = [2, 1, 2];
    let padding = [(1, 0), (0, 2), (1, 1)];
    let transposed = ConvTransposeOptions::new().with_padding_out([1, 0, 2]);
    (
        ConvOptions::new()
            .with_stride(stride)
            .with_dilation(dilation)
            .with_padding(padding)
            .with_groups(2),
        transposed.with_stride(stride).with_dilation(dilation).with_padding(padding).with_groups(2),
    )
}

fn explicit_backward_matches<B: ConvkitBackend, C: CheckpointStrategy>() {
    let (conv, transpose) = awkward();
    check_differences::<Autodiff<B, C>>(CONV, |x, w, b| conv3d(x, w, b, conv));
    for (algorithm, _) in ALGORITHMS {
        let options = ConvOptions::new()
            .with_padding([(1, 0), (3, 1), (0, 2)])
            .with_groups(2)
            .with_algorithm(algorithm);
        check_differences::<Autodiff<B, C>>(([1, 4, 3, 2, 5], [2, 2, 3, 3, 3], 2), |x, w, b| {
            conv3d(x, w, b, options)
        });
    }
    check_differences::<Autodiff<B, C>>(TRANSPOSE, |x, w, b| conv_transpose3d(x, w, b, transpose));
}

#[test]
fn the_explicit_backward_matches_finite_differences() {
    explicit_backward_matches::<NdArray, NoCheckpointing>();
    explicit_backward_matches::<Flex, NoCheckpointing>();
}

/// The reshapes before the operator are recomputed under this strategy, rather than kept.
#[test]
fn balanced_checkpointing_matches_finite_differences() {
    explicit_backward_matches::<Flex, BalancedCheckpointing>();
}

#[test]
fn burn_can_differentiate_the_generic_path() {
    let (conv, transpose) = awkward();
    check_differences::<Autodiff<Flex>>(CONV, |x, w, b| generic::conv(x, w, b, conv));
    check_differences::<Autodiff<Flex>>(TRANSPOSE, |x, w, b| {
        generic::conv_transpose(x, w, b, transpose)
    });
}

fn only_tracked_operands_cost_gradient_work<B: ConvkitBackend>() {
    let shape = Shape::new(1, [5, 6], [3, 4, 23], [3, 1, 2]);
    for (tracked, expected) in [
        ([true, false, false], &[Pass::Forward, Pass::InputGrad][..]),
        ([false, true, false], &[Pass::Forward, Pass::WeightGrad]),
        ([false, false, true], &[Pass::Forward]),
    ] {
        let plans = conv_plans(&shape, || {
            let [input, weight, grad] = operands::<Autodiff<B>>(&shape);
            let input = input.set_require_grad(tracked[0]);
            let weight = weight.set_require_grad(tracked[1]);
            let bias = random([6]).set_require_grad(tracked[2]);
            let output = conv3d(input.clone(), weight.clone(), Some(bias.clone()), options(&shape));
            let grads = backward_from(output, grad.inner());
            let computed = [
                input.grad(&grads).map(values),
                weight.grad(&grads).map(values),
                bias.grad(&grads).map(values),
            ];
            assert_eq!(computed.map(|grad| grad.is_some()), tracked);
        });
        assert_own_passes::<B>(&plans, expected);
    }
}

/// A fused backward gives each tracked operand the gradient that it gets when all are tracked.
fn any_operands_of_a_fused_operator_may_be_tracked<B: ConvkitBackend>() {
    type Operands<B> = [Tensor<Autodiff<B>, 1>; 3];
    let filter = |activation, [x, w, b]: Operands<B>| {
        row_conv(
            x.reshape([2, 5, 3]),
            w.reshape([3, 1, 1]),
            Some(b),
            RowConvOptions::new().with_activation(activation),
        )
    };
    let norm = |activation, [x, gamma, beta]: Operands<B>| {
        group_norm(
            x.reshape([2, 3, 5]),
            gamma,
            beta,
            3,
            NormOptions::new().with_activation(activation),
        )
    };
    for operator in [filter, norm] {
        for activation in [Activation::Identity, Activation::Silu] {
            let gradients = |tracked: usize| {
                let leaves: Operands<B> = std::array::from_fn(|i| {
                    random([[30, 3, 3][i]]).set_require_grad(tracked >> i & 1 == 1)
                });
                let grads = operator(activation, leaves.clone()).sin().sum().backward();
                leaves.map(|leaf| leaf.grad(&grads).map(values))
            };
            let all = gradients(7);
            for tracked in 1..7 {
                for (i, (got, want)) in gradients(tracked).iter().zip(&all).enumerate() {
                    assert_eq!(got.is_some(), tracked >> i & 1 == 1);
                    got.iter().zip(want).for_each(|(got, want)| assert_close(got, want, 1e-6));
                }
            }
        }
    }
}

fn one_tensor_may_be_both_operands<B: ConvkitBackend>() {
    let both =
        tensor::<Autodiff<B>, 5>(vec![1.0, 2.0, 3.0], [1, 1, 1, 1, 3], DType::F32).require_grad();
    let square = conv3d(both.clone(), both.clone(), None, ConvOptions::new());
    assert_eq!(values(square.clone()), [14.0]);
    assert_eq!(values(both.grad(&square.backward()).unwrap()), [2.0, 4.0, 6.0]);
}

on_every_backend!(
    any_operands_of_a_fused_operator_may_be_tracked,
    only_tracked_operands_cost_gradient_work,
    one_tensor_may_be_both_operands
);
