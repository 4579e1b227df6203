//! The fused convolution's place in Burn's graph, and the plans that it runs.

use burn::backend::autodiff::checkpoint::strategy::{
    BalancedCheckpointing, CheckpointStrategy, NoCheckpointing,
};
use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn_convkit::ops::{ConvOptions, Then, conv_fused, conv2d};
use burn_convkit::{Activation, Algorithm, ConvkitBackend};
use convkit_geometry::Op;
use convkit_geometry::conv::Epilogue;
use convkit_harness::backward_from;

use super::problem::burns_activation;
use crate::plans::{assert_own_kernels, plans_on};
use crate::support::{assert_close, bits, random, values};

fn padded() -> ConvOptions<2> {
    ConvOptions::new().with_padding([1; 2]).with_algorithm(Algorithm::Gemm)
}

/// `activation(conv(input, weight) + residual)`, from those arguments.
type Unit<B> = fn(Tensor<B, 4>, Tensor<B, 4>, Tensor<B, 4>, Activation) -> Tensor<B, 4>;

fn fused<B: ConvkitBackend>() -> Unit<B> {
    |input, weight, residual, activation| {
        conv_fused(input, weight, None, padded(), Then::new().add(residual).activate(activation))
    }
}

fn separate<B: ConvkitBackend>() -> Unit<B> {
    |input, weight, residual, activation| {
        burns_activation(activation, conv2d(input, weight, None, padded()) + residual)
    }
}

/// The output and both gradients of three units. Balanced checkpointing computes the scalings
/// around them again, and the squaring then needs a unit's output.
fn train_a_block<B: Backend, C: CheckpointStrategy>(unit: Unit<Autodiff<B, C>>) -> [Vec<f64>; 3] {
    let input = random::<Autodiff<B, C>, 4>([2, 3, 5, 7]).require_grad();
    let weight = random([3, 3, 3, 3]).require_grad();
    let x = input.clone() * 0.5;
    let w = weight.clone() * 0.25;
    let first = unit(x.clone(), w.clone(), x.clone(), Activation::Relu);
    let second = unit(first, w.clone(), x, Activation::Silu);
    let third = unit(second.clone(), w, second, Activation::LeakyRelu(0.25)) * 2.0;
    let output = third.clone() * third;
    let grads = backward_from(output.clone(), random(output.dims()).flip([3]));
    [output.inner(), input.grad(&grads).unwrap(), weight.grad(&grads).unwrap()].map(values)
}

fn the_residual_may_be_the_input_under_either_checkpointing<B: ConvkitBackend>() {
    let want = train_a_block::<Flex, NoCheckpointing>(separate());
    let kept = train_a_block::<B, NoCheckpointing>(fused());
    let recomputed = train_a_block::<B, BalancedCheckpointing>(fused());
    for got in [kept, recomputed] {
        got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
    }
}

fn one_plan_runs_forward_and_only_training_keeps_the_argument<B: ConvkitBackend>() {
    const OUTPUT: [usize; 4] = [1, 11, 3, 29];
    fn epilogue_run<B: ConvkitBackend>(activation: Activation, tracked: bool) -> Epilogue {
        let plans = plans_on(&[&OUTPUT], || {
            let weight = random::<B, 4>([11, 2, 3, 3]).set_require_grad(tracked);
            let then = Then::new().add(random(OUTPUT)).activate(activation);
            values(conv_fused(random([1, 2, 3, 29]), weight, Some(random([11])), padded(), then));
        });
        assert_own_kernels::<B>(&plans, &["Conv"]);
        let Op::Conv(conv) = plans[0].0 else { unreachable!() };
        conv.epilogue
    }
    for (activation, keeps_argument) in [(Activation::Relu, false), (Activation::Silu, true)] {
        let inference =
            Epilogue { bias: true, norm: None, residual: true, activation, keeps_argument: false };
        assert_eq!(epilogue_run::<B>(activation, false), inference);
        assert_eq!(epilogue_run::<Autodiff<B>>(activation, false), inference);
        let training = Epilogue { keeps_argument, ..inference };
        assert_eq!(epilogue_run::<Autodiff<B>>(activation, true), training);
    }
}

/// Each gets the gradient that it gets when all are tracked, and no other is computed.
fn any_one_operand_may_be_tracked_alone<B: ConvkitBackend>() {
    const OUTPUT: [usize; 4] = [1, 13, 3, 31];
    const ALL: [&str; 4] = ["input", "weight", "bias", "residual"];
    let train = |tracked: &[&str], operators: &[&str]| {
        let leaf =
            |name, shape| random::<Autodiff<B>, 4>(shape).set_require_grad(tracked.contains(&name));
        let input = leaf("input", [1, 2, 3, 31]);
        let weight = leaf("weight", [13, 2, 3, 3]);
        let bias = leaf("bias", [1, 13, 1, 1]);
        let residual = leaf("residual", OUTPUT);
        let mut computed = Vec::new();
        let plans = plans_on(&[&OUTPUT], || {
            let then = Then::new().add(residual.clone()).activate(Activation::Silu);
            let flat_bias = Some(bias.clone().reshape([13]));
            let output = conv_fused(input.clone(), weight.clone(), flat_bias, padded(), then);
            let grads = backward_from(output, random(OUTPUT).flip([1]));
            for (name, leaf) in ALL.into_iter().zip([input, weight, bias, residual]) {
                computed.extend(leaf.grad(&grads).map(|grad| (name, bits(&values(grad)))));
            }
        });
        assert_own_kernels::<B>(&plans, &[&["Conv", "ActivationGrad"], operators].concat());
        computed
    };
    let all = train(&ALL, &["Conv", "ConvWeightGrad", "ChannelSum"]);
    assert_eq!(all.len(), ALL.len());
    let operators = [&["Conv"][..], &["ConvWeightGrad"], &["ChannelSum"], &[]];
    for ((name, grad), operators) in all.into_iter().zip(operators) {
        assert!(train(&[name], operators) == [(name, grad)], "{name}");
    }
}

fn an_empty_batch_gives_every_operand_a_gradient<B: ConvkitBackend>() {
    let empty = |shape| Tensor::<Autodiff<B>, 4>::empty(shape, &Default::default());
    for activation in [Activation::Relu, Activation::Silu] {
        let input = empty([0, 2, 4, 5]).require_grad();
        let residual = empty([0, 3, 4, 5]).require_grad();
        let weight = random([3, 2, 3, 3]).require_grad();
        let bias = random([3]).require_grad();
        let then = Then::new().add(residual.clone()).activate(activation);
        let output = conv_fused(input.clone(), weight.clone(), Some(bias.clone()), padded(), then);
        let grads = backward_from(output, empty([0, 3, 4, 5]).inner());
        assert_eq!(input.grad(&grads).unwrap().dims(), [0, 2, 4, 5]);
        assert_eq!(residual.grad(&grads).unwrap().dims(), [0, 3, 4, 5]);
        assert_eq!(values(weight.grad(&grads).unwrap()), [0.0; 54]);
        assert_eq!(values(bias.grad(&grads).unwrap()), [0.0; 3]);
    }
}

/// The kernel may not reuse the residual's memory while the caller still holds it.
fn the_residual_is_left_as_it_was<B: ConvkitBackend>() {
    let residual = random::<B, 4>([2, 3, 5, 7]);
    let before = values(residual.clone());
    values(fused()(residual.clone(), random([3, 3, 3, 3]), residual.clone(), Activation::Relu));
    assert_eq!(bits(&values(residual)), bits(&before));
}

on_every_backend!(
    the_residual_may_be_the_input_under_either_checkpointing,
    one_plan_runs_forward_and_only_training_keeps_the_argument,
    any_one_operand_may_be_tracked_alone,
    an_empty_batch_gives_every_operand_a_gradient,
    the_residual_is_left_as_it_was,
);
