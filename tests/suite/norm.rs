//! The fused normalisations, beside Burn's layers and an activation.

use burn::backend::{Autodiff, Flex};
use burn::module::{AutodiffModule, Param};
use burn::nn as theirs;
use burn::prelude::*;
use burn::tensor::DType;
use burn::tensor::activation::{leaky_relu, relu};
use burn_convkit::nn::{BatchNormConfig, GroupNormConfig};
use burn_convkit::ops::{Moments, NormOptions, batch_norm_fixed};
use burn_convkit::{Activation, ConvkitBackend, generic};
use convkit_harness::backward_from;

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

/// The output, then the gradients of the input, gamma and beta.
fn results<B: Backend, const D: usize>(
    shape: [usize; D],
    parameters: [&Param<Tensor<Autodiff<B>, 1>>; 2],
    forward: impl Fn(Tensor<Autodiff<B>, D>) -> Tensor<Autodiff<B>, D>,
) -> Vec<Vec<f64>> {
    let input = random(shape).require_grad();
    let output = forward(input.clone() + 3.0);
    let grads = backward_from(output.clone(), random(shape).flip([0]));
    let parameters = parameters.map(|parameter| values(parameter.grad(&grads).unwrap()));
    [[values(output), values(input.grad(&grads).unwrap())], parameters].concat()
}

/// Values for the gamma and the beta of Burn's layer.
fn per_channel(channels: usize) -> [Tensor<Autodiff<Flex>, 1>; 2] {
    let values = random::<Autodiff<Flex>, 1>([channels]);
    [values.clone(), values.flip([0])]
}

#[track_caller]
fn assert_same(got: Vec<Vec<f64>>, want: Vec<Vec<f64>>) {
    got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
}

/// Burn's layers run on Flex, since NdArray's division has an approximate backward.
fn group_norm_matches_burns<B: ConvkitBackend>() {
    let mut burns = theirs::GroupNormConfig::new(3, 6).init::<Autodiff<Flex>>(&Default::default());
    [burns.gamma, burns.beta] = per_channel(6).map(|values| Some(Param::from_tensor(values)));
    let config = GroupNormConfig::new(3, 6).with_activation(Activation::LeakyRelu(0.01));
    let ours = copied(burns.clone(), config.init::<Autodiff<B>>(&Default::default()));
    let shape = [2, 6, 3, 5, 7];
    let mut got = Vec::new();
    let plans = plans_on(&[&shape], || {
        got = results(
            shape,
            [&ours.gamma, &ours.beta].map(|parameter| parameter.as_ref().unwrap()),
            |x| ours.forward(x),
        );
    });
    assert_own_kernels::<B>(&plans, &["NormByOwnMoments", "NormGrad"]);
    assert_same(
        got,
        results(
            shape,
            [&burns.gamma, &burns.beta].map(|parameter| parameter.as_ref().unwrap()),
            |x| leaky_relu(burns.forward(x), 0.01),
        ),
    );

    let plain = GroupNormConfig::new(3, 6).with_affine(false).init::<B>(&Default::default());
    let want = theirs::GroupNormConfig::new(3, 6)
        .with_affine(false)
        .init::<Flex>(&Default::default())
        .forward(random([2, 6, 9]));
    assert_close(&values(plain.forward(random([2, 6, 9]))), &values(want), 1e-5);
}

fn batch_norm_matches_burns_in_training_and_after<B: ConvkitBackend>() {
    let mut burns = theirs::BatchNormConfig::new(5)
        .with_momentum(0.3)
        .init::<Autodiff<Flex>>(&Default::default());
    [burns.gamma, burns.beta] = per_channel(5).map(Param::from_tensor);
    let config = BatchNormConfig::new(5).with_momentum(0.3).with_activation(Activation::Relu);
    let ours = copied(burns.clone(), config.init::<Autodiff<B>>(&Default::default()));
    let own = [&ours.gamma, &ours.beta];
    let others = [&burns.gamma, &burns.beta];
    assert_same(
        results([41, 5], own, |x| ours.forward(x)),
        results([41, 5], others, |x| relu(burns.forward(x))),
    );
    assert_same(
        results([3, 5, 4, 6], own, |x| ours.forward(x)),
        results([3, 5, 4, 6], others, |x| relu(burns.forward(x))),
    );
    // No rows must not turn the running moments into NaN, nor pull them to 0.
    assert_eq!(ours.forward(Tensor::<_, 2>::empty([0, 5], &Default::default())).dims(), [0, 5]);

    let want = values(relu(burns.valid().forward(random([7, 5]))));
    assert_close(&values(ours.valid().forward(random([7, 5]))), &want, 1e-5);
    let back = copied(ours, theirs::BatchNormConfig::new(5).init::<Flex>(&Default::default()));
    assert_close(&values(relu(back.forward(random([7, 5])))), &want, 1e-5);
}

fn fixed_moments_are_constants<B: ConvkitBackend>() {
    // Rows, small planes and large ones have different kernels.
    for positions in [1, 4, 300] {
        let mut entries = vec![2.0; 4 * 3 * positions];
        entries[5] = f64::INFINITY;
        let want = vec![1.5; entries.len()];
        let input = tensor::<Autodiff<B>, 3>(entries, [4, 3, positions], DType::F32).require_grad();
        let full = |value| Tensor::full([3], value, &Default::default());
        let moments = Moments { mean: full(1.0), variance: full(4.0) };
        let options = NormOptions::new().with_epsilon(0.0);
        let output = batch_norm_fixed(input.clone(), full(3.0), full(0.0), moments, options);
        assert_close(&values(input.grad(&output.sum().backward()).unwrap()), &want, 1e-6);
    }
}

/// The bound is the mistake: it hides the layers' own `forward`.
fn a_plain_backend_bound_keeps_the_activation<B: Backend>() {
    let device = Default::default();
    let input = || tensor::<Autodiff<B>, 3>(vec![-1.0, 1.0, -1.0, 1.0], [1, 1, 4], DType::F32);
    let group =
        GroupNormConfig::new(1, 1).with_activation(Activation::Relu).init::<Autodiff<B>>(&device);
    assert_close(&values(group.forward(input())), &[0.0, 1.0, 0.0, 1.0], 1e-5);

    let batch = BatchNormConfig::new(1)
        .with_momentum(1.0)
        .with_activation(Activation::Relu)
        .init::<Autodiff<B>>(&device);
    let output = batch.forward(input() * 2.0 + 4.0);
    assert_close(&values(output.clone()), &[0.0, 1.0, 0.0, 1.0], 1e-5);
    assert_close(&values(batch.gamma.grad(&output.sum().backward()).unwrap()), &[2.0], 1e-5);
    // With the running mean of 4 and variance of 4.
    let fixed = batch.valid().forward(input().inner() * 4.0 + 4.0);
    assert_close(&values(fixed), &[0.0, 2.0, 0.0, 2.0], 1e-5);
}

fn huge_values_are_normalised_or_nan<B: ConvkitBackend>() {
    let device = Default::default();
    let group = GroupNormConfig::new(1, 1).with_activation(Activation::Relu).init(&device);
    let batch = BatchNormConfig::new(1).with_activation(Activation::Relu).init(&device);
    for size in [1e18, 1.5e19, 1e20, 1e30, 3e38] {
        let input = tensor::<Autodiff<B>, 3>([-size, size].repeat(2), [1, 1, 4], DType::F32);
        let [gamma, beta] = [batch.gamma.val(), batch.beta.val()];
        let options = NormOptions::new().with_activation(Activation::Relu);
        let outputs = [
            group.forward(input.clone()),
            batch.forward(input.clone()),
            generic::group_norm(input, gamma, beta, 1, options),
        ];
        for output in outputs.map(values) {
            if size < 1e19 || !output.iter().all(|value| value.is_nan()) {
                assert_close(&output, &[0.0, 1.0, 0.0, 1.0], 1e-5);
            }
        }
    }
}

fn equal_values_give_zero_however_large<B: ConvkitBackend>() {
    let norm = GroupNormConfig::new(1, 1).init::<B>(&Default::default());
    for (value, len) in [(30_000.0, 7), (10_000.1, 196)] {
        let input = tensor::<B, 3>(vec![value; len], [1, 1, len], DType::F32);
        let [gamma, beta] =
            [&norm.gamma, &norm.beta].map(|learned| learned.as_ref().unwrap().val());
        assert_eq!(values(norm.forward(input.clone())), vec![0.0; len]);
        assert_eq!(
            values(generic::group_norm(input, gamma, beta, 1, NormOptions::new())),
            vec![0.0; len]
        );
    }
}

#[test]
fn a_norm_still_dereferences_to_burns_layer() {
    let mut ours = GroupNormConfig::new(2, 6).init::<Flex>(&Default::default());
    ours.epsilon = 0.5;
    let borrowed: &theirs::GroupNorm<Flex> = &ours;
    let cloned: theirs::GroupNorm<Flex> = (*ours).clone();
    assert_eq!([borrowed.epsilon, cloned.epsilon], [0.5; 2]);
}

on_every_backend!(
    a_plain_backend_bound_keeps_the_activation,
    huge_values_are_normalised_or_nan,
    equal_values_give_zero_however_large,
    group_norm_matches_burns,
    batch_norm_matches_burns_in_training_and_after,
    fixed_moments_are_constants
);

#[test]
fn burns_configs_load_and_mistakes_name_their_cause() {
    let saved = theirs::GroupNormConfig::new(2, 6).with_epsilon(0.5).to_string();
    let norm =
        GroupNormConfig::load_binary(saved.as_bytes()).unwrap().init::<Flex>(&Default::default());
    assert_eq!((norm.num_groups, norm.epsilon), (2, 0.5));
    assert_eq!(
        BatchNormConfig::load_binary(theirs::BatchNormConfig::new(7).to_string().as_bytes())
            .unwrap()
            .num_features,
        7
    );
    assert_eq!(
        panic_message(|| norm.forward(random([1, 4, 3]))),
        "group_norm: the input [1, 4, 3] has 4 channels, but gamma has 6"
    );
    assert!(
        panic_message(|| norm.forward(random([6]))).ends_with("it must be [batch, channels, ..]")
    );
    for groups in [0, 4] {
        assert!(
            panic_message(|| GroupNormConfig::new(groups, 6).init::<Flex>(&Default::default()))
                .contains("6 channels cannot be split")
        );
    }
}
