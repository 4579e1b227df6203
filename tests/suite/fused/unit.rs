//! `activation(norm(conv(x)) + residual)`, and the same without the convolution.

use burn::backend::{Autodiff, Flex};
use burn::module::{AutodiffModule, Param, RunningState};
use burn::nn as theirs;
use burn::prelude::*;
use burn_convkit::nn::*;
use burn_convkit::ops::{Then, activate};
use burn_convkit::{Activation, ConvkitBackend, generic};
use convkit_harness::backward_from;

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

const CHANNELS: usize = 6;

fn conv<B: Backend>() -> Conv2d<B> {
    let config = Conv2dConfig::new([CHANNELS; 2], [3, 3]).with_padding(PaddingConfig2d::Same);
    config.init(&Default::default())
}

/// With no parameter or moment at its default.
fn batch_norm<B: Backend>() -> BatchNorm<B> {
    let some = |shift: f64| (random::<B, 1>([CHANNELS]) + shift).detach();
    let mut norm = BatchNormConfig::new(CHANNELS).init(&Default::default());
    norm.gamma = Param::from_tensor(some(1.5));
    norm.beta = Param::from_tensor(some(0.25));
    norm.running_mean = RunningState::new(some(-0.5));
    norm.running_var = RunningState::new(some(2.0));
    norm
}

/// The output, the gradients of the input, the weight, gamma and beta, and the running moments after.
fn trained<B: ConvkitBackend>(
    conv: &Conv2d<Autodiff<B>>,
    norm: BatchNorm<Autodiff<B>>,
    unit: impl Fn(&BatchNorm<Autodiff<B>>, Tensor<Autodiff<B>, 4>) -> Tensor<Autodiff<B>, 4>,
) -> [Vec<f64>; 7] {
    let input = random([3, CHANNELS, 5, 9]).require_grad();
    let output = unit(&norm, input.clone());
    let grads = backward_from(output.clone(), random(output.dims()));
    let after = norm.valid();
    [
        values(output),
        values(input.grad(&grads).unwrap()),
        values(conv.weight.grad(&grads).unwrap()),
        values(norm.gamma.grad(&grads).unwrap()),
        values(norm.beta.grad(&grads).unwrap()),
        values(after.running_mean.value()),
        values(after.running_var.value()),
    ]
}

fn training_equals_the_separate_layers<B: ConvkitBackend>() {
    let conv = conv::<Autodiff<B>>();
    for activation in [Activation::Identity, Activation::Relu, Activation::Gelu] {
        for is_fixed in [false, true] {
            let norm = || batch_norm().with_fixed_moments(is_fixed);
            let fused = trained(&conv, norm(), |norm, x| {
                conv.forward_fused(x.clone(), Then::norm(norm).add(x).activate(activation))
            });
            let separate = trained(&conv, norm(), |norm, x| {
                activate(norm.forward(conv.forward(x.clone())) + x, activation)
            });
            assert_each_close(&fused, &separate);
        }
    }
}

fn inference_is_one_kernel_and_training_adds_one_norm<B: ConvkitBackend>() {
    let conv = conv::<Autodiff<B>>();
    let norm = batch_norm::<Autodiff<B>>();
    let (fixed_conv, fixed_norm) = (conv.valid(), norm.valid());
    let shape = [2, CHANNELS, 7, 23];
    let x = random::<B, 4>(shape);
    let mut fused = Vec::new();
    let mut by_burn = Vec::new();
    // The same test on another backend would record any call of this shape outside the recording.
    let plans = plans_on(&[&shape], || {
        let separate = (**fixed_norm).forward(fixed_conv.forward(x.clone())) + x.clone();
        by_burn = values(separate.clamp(0.0, 6.0));
        let then = Then::norm(&fixed_norm).add(x.clone()).activate(Activation::Relu6);
        fused = values(fixed_conv.forward_fused(x.clone(), then));
        let x = Tensor::from_inner(x.clone());
        values(conv.forward_fused(x.clone(), Then::norm(&norm).add(x).activate(Activation::Relu)));
    });
    // One for the separate layers, one for inference, and three for training.
    assert_own_kernels::<B>(&plans, &["Conv", "Conv", "Conv", "NormByOwnMoments"]);
    assert_close(&fused, &by_burn, 1e-4);
}

fn sparse_features_get_a_fused_residual<B: ConvkitBackend>() {
    let norm = batch_norm::<Autodiff<B>>();
    let then = |x: &Tensor<_, 2>| Then::norm(&norm).add(x.clone() * 2.0).activate(Activation::Relu);
    let rows = [53, CHANNELS];
    let want =
        output_and_grad(rows, |x| activate(norm.forward(x.clone()) + x * 2.0, Activation::Relu));
    assert_each_close(&output_and_grad(rows, |x| then(&x).apply(x)), &want);
    assert_each_close(&output_and_grad(rows, |x| generic::apply(then(&x), x)), &want);
}

on_every_backend!(
    training_equals_the_separate_layers,
    inference_is_one_kernel_and_training_adds_one_norm,
    sparse_features_get_a_fused_residual,
);

#[test]
fn fixed_moments_are_used_and_left_alone_while_the_rest_trains() {
    let conv = conv::<Autodiff<Flex>>();
    let norm = batch_norm().with_fixed_moments(true);
    let before = norm.valid();
    let [output, _, _, gamma_grad, _, mean, variance] =
        trained(&conv, norm, |norm, x| conv.forward_fused(x, Then::norm(norm)));
    let in_inference = before.forward(conv.valid().forward(random([3, CHANNELS, 5, 9])));
    assert_close(&output, &values(in_inference), 1e-5);
    assert!(gamma_grad.iter().all(|&grad| grad != 0.0));
    assert_eq!(
        [mean, variance],
        [&before.running_mean, &before.running_var].map(|it| values(it.value()))
    );
}

#[test]
fn every_norm_follows_a_convolution_without_a_batch_axis() {
    fn check(norm: &impl NormLayer<Flex>) {
        let conv = conv::<Flex>();
        let x = random::<Flex, 4>([1, CHANNELS, 6, 4]);
        let want = Then::norm(norm).add(x.clone()).apply(conv.forward(x.clone()));
        let x = x.squeeze_dim::<3>(0);
        assert_close(
            &values(conv.forward_fused(x.clone(), Then::norm(norm).add(x))),
            &values(want),
            1e-5,
        );
    }
    let device = Default::default();
    check(&batch_norm());
    check(&GroupNormConfig::new(2, CHANNELS).init(&device));
    check(&InstanceNormConfig::new(CHANNELS).with_affine(false).init(&device));
    check(&ChannelNormConfig::new(CHANNELS).init(&device));
}

#[test]
fn the_instance_and_channel_norms_replace_burns_layers() {
    let device = Default::default();
    let scaled = || Param::from_tensor(random([CHANNELS]));
    let shape = [2, CHANNELS, 5, 7];

    let config = theirs::InstanceNormConfig::new(CHANNELS).with_epsilon(0.1);
    let burns = theirs::InstanceNorm { gamma: Some(scaled()), ..config.init(&device) };
    let ours = reloaded::<InstanceNormConfig>(&config).init(&device);
    let ours = ours.load_record(burns.clone().into_record());
    assert_each_close(
        &output_and_grad::<Flex, _>(shape, |x| ours.forward(x)),
        &output_and_grad(shape, |x| burns.forward(x)),
    );

    let mut burns = theirs::LayerNormConfig::new(CHANNELS).with_epsilon(0.1).init(&device);
    burns.gamma = scaled();
    let ours = ChannelNormConfig::new(CHANNELS).with_epsilon(0.1).init(&device);
    let ours = ours.load_record(burns.clone().into_record());
    assert_each_close(
        &output_and_grad::<Flex, _>(shape, |x| ours.forward(x)),
        &output_and_grad(shape, |x| burns.forward(x.swap_dims(1, 3)).swap_dims(1, 3)),
    );
}

#[test]
fn a_norm_that_does_not_fit_is_refused_before_the_convolution_runs() {
    let norm = GroupNormConfig::new(2, 4).init::<Flex>(&Default::default());
    let shape = [1, CHANNELS, 3, 29];
    let plans = plans_on(&[&shape], || {
        assert_eq!(
            panic_message(|| conv().forward_fused(random(shape), Then::norm(&norm))),
            "group_norm: the input [1, 6, 3, 29] has 6 channels, but gamma has 4"
        );
    });
    assert!(plans.is_empty());
}

#[test]
fn a_residual_cannot_follow_a_norms_own_activation() {
    let config = BatchNormConfig::new(CHANNELS).with_activation(Activation::Relu);
    let norm = config.init::<Flex>(&Default::default());
    let message = panic_message(|| Then::norm(&norm).add(random([2, CHANNELS])));
    assert!(message.ends_with("build any norm without an activation"), "{message}");
}
