//! The device picks the backend, and tensors with and without autodiff meet in one call.

use burn::prelude::*;
use burn_convkit::nn::{BatchNormConfig, Conv2dConfig};
use burn_convkit::ops::{ConvOptions, Then, conv2d};
use burn_convkit::{Activation, Algorithm};
use convkit_harness::{Job, backward_from};
use convkit_tests::Conformance;

use crate::devices::*;
use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

on_every_backend!(a_plain_input_meets_a_tracked_weight, checkpointing_changes_no_gradient);

#[test]
fn a_backend_without_kernels_passes_the_cases_through_the_same_functions() {
    for folder in ["cases/dense", "cases/layers", "cases/sparse"].map(fixture) {
        let files = std::fs::read_dir(&folder).unwrap().count();
        let report = Conformance { folder, ..Default::default() }.run(&ndarray()).unwrap();
        assert!(report.failures.is_empty(), "{:#?}", report.failures);
        assert!(files > 0 && report.passed >= files);
    }
}

/// For CI: `conformance::wgpu` runs them all, and compiles shaders for ten minutes.
#[test]
#[ignore = "needs a GPU adapter"]
fn a_sample_of_the_cases_passes_on_wgpu() {
    let samples = [
        ("dense", "random-1."),
        ("layers", "random-1."),
        ("layers", "batch_norm"),
        ("sparse", "-k3x3-"),
    ];
    for (folder, filter) in samples {
        let folder = fixture(&format!("cases/{folder}"));
        let cases = Conformance { folder, filter: filter.into(), ..Default::default() };
        let report = cases.run(&wgpu()).unwrap();
        assert!(report.failures.is_empty(), "{:#?}", report.failures);
        assert!(report.passed > 1);
    }
}

#[test]
fn each_device_has_its_own_kernels_and_its_own_choice_of_algorithm() {
    let config = Conv2dConfig::new([64, 64], [3, 3]);
    let shape = [1, 64, 35, 37];
    for (device, is_generic) in [(flex(), false), (ndarray(), true)] {
        let conv = config.init(&device);
        assert_eq!(conv.algorithm_for(&shape) == Ok(Algorithm::Gemm), is_generic);
        let plans = plans_on(&[&shape], || drop(conv.forward(Tensor::<4>::ones(shape, &device))));
        assert_eq!(plans.len(), 1);
        assert_eq!(plans[0].1.processor == "generic", is_generic);
    }
}

#[test]
fn a_weight_on_another_backend_is_named() {
    let conv = Conv2dConfig::new([1, 1], [1, 1]).init(&ndarray());
    let message = panic_message(|| conv.forward(Tensor::<4>::ones([1; 4], &flex())));
    assert!(message.contains("but the weight is on"), "{message}");
}

fn weight_grad(input: Tensor<4>, device: &Device) -> Vec<f64> {
    let weight = Tensor::from_data(random([4, 3, 3, 3]).into_data(), device).require_grad();
    let output = conv2d(input, weight.clone(), None, ConvOptions::new());
    let grads = backward_from(output.clone(), random(output.dims()));
    values(weight.grad(&grads).unwrap())
}

fn a_plain_input_meets_a_tracked_weight() {
    let shape = [2, 3, 9, if is_gpu() { 17 } else { 19 }];
    let want = weight_grad(random(shape).autodiff(), &device().autodiff());
    let plans = plans_on(&[&shape], || {
        assert_eq!(weight_grad(random(shape), &device().autodiff()), want);
    });
    assert_own_kernels(&plans, &["Conv", "ConvWeightGrad"]);
}

fn checkpointing_changes_no_gradient() {
    let grad = |device: Device| {
        // The checkpointer computes this product again.
        let input = Tensor::from_data(random([2, 3, 9, 8]).into_data(), &device) * 2.0;
        weight_grad(input, &device)
    };
    assert_eq!(grad(device().autodiff().gradient_checkpointing()), grad(device().autodiff()));
}

/// The norm's input is the convolution's output, which has autodiff though the images have none.
#[test]
fn a_fused_unit_trains_on_a_plain_input() {
    let device = flex().autodiff();
    let conv = Conv2dConfig::new([3, 4], [3, 3]).init(&device);
    let [fused, apart] = [(); 2].map(|()| BatchNormConfig::new(4).init(&device));
    let images = random([2, 3, 6, 7]);

    let output = conv.forward_fused(images.clone(), Then::norm(&fused));
    assert_eq!(values(output), values(apart.forward(conv.forward(images))));
    assert_eq!(values(fused.running_mean.value_sync()), values(apart.running_mean.value_sync()));
    assert_ne!(values(fused.running_mean.value_sync()), [0.0; 4]);
}

/// Only the residual and the norm's parameters can tell that inference is not meant.
#[test]
fn a_tracked_residual_or_gamma_gets_its_gradient_after_a_plain_convolution() {
    let conv = Conv2dConfig::new([3, 4], [1, 1]).init(&flex());
    let images = || random([1, 3, 2, 2]);

    let norm = BatchNormConfig::new(4).init(&flex());
    let residual = random([1, 4, 2, 2]).autodiff().require_grad();
    let then = Then::norm(&norm).add(residual.clone()).activate(Activation::Identity);
    let grads = conv.forward_fused(images(), then).sum().backward();
    assert_eq!(values(residual.grad(&grads).unwrap()), [1.0; 16]);

    let norm = norm.train();
    let grads = conv.forward_fused(images(), Then::norm(&norm)).sum().backward();
    assert_eq!(values(norm.beta.grad(&grads).unwrap()), [4.0; 4]);
}

#[test]
fn an_empty_plain_batch_gives_a_tracked_weight_zeros() {
    for device in [flex(), ndarray()] {
        let conv = Conv2dConfig::new([1, 2], [1, 1]).init(&device.clone().autodiff());
        let output = conv.forward(Tensor::<4>::empty([0, 1, 3, 3], &device));
        let grads = backward_from(output.clone(), Tensor::empty(output.dims(), &device));
        assert_eq!(values(conv.weight.grad(&grads).unwrap()), [0.0; 2]);
    }
}
