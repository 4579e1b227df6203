//! Dense pooling.

use burn::backend::{Autodiff, Flex, NdArray};
use burn::nn::{PaddingConfig1d, PaddingConfig2d, pool as theirs};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::{MaxPool1dConfig, MaxPool2dConfig, MaxPool3dConfig};
use burn_convkit::ops::{MaxPoolOptions, Padding, max_pool};
use burn_convkit::{ConvkitBackend, ShapeErrorKind, generic};
use convkit_geometry::Op;
use convkit_harness::backward_from;

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

const INFINITY: f64 = f64::INFINITY;
const NAN: f64 = f64::NAN;

/// Checks the kernels and the generic path. The gradient of output `i` is `i + 1`.
#[track_caller]
fn assert_pools<B: ConvkitBackend>(
    line: &[f64],
    options: MaxPoolOptions<1>,
    output: &[f64],
    input_grad: &[f64],
) {
    for pool in [max_pool::<Autodiff<B>, 3, 1>, generic::max_pool] {
        let input = tensor(line.into(), [1, 1, line.len()], DType::F32).require_grad();
        let pooled = pool(input.clone(), options);
        let grad = (1..=output.len()).map(|i| i as f64).collect();
        let grads = backward_from(pooled.clone(), tensor(grad, pooled.dims(), DType::F32));
        // As text, since NaN equals nothing.
        assert_eq!(format!("{:?}", values(pooled)), format!("{output:?}"));
        assert_eq!(values(input.grad(&grads).unwrap()), input_grad);
    }
}

fn the_first_of_equal_entries_wins<B: ConvkitBackend>() {
    let options = MaxPoolOptions::new([3]).with_stride([1]);
    assert_pools::<B>(&[-2.0, 5.0, 5.0, 5.0, 1.0], options, &[5.0; 3], &[0.0, 3.0, 3.0, 0.0, 0.0]);
}

fn nan_beats_every_number<B: ConvkitBackend>() {
    let line = [NAN, INFINITY, 1.0, 1.0, NAN, NAN, 1.0, 2.0, 3.0];
    let input_grad = [1.0, 0.0, 0.0, 0.0, 0.0, 2.0, 0.0, 0.0, 3.0];
    assert_pools::<B>(&line, MaxPoolOptions::new([3]), &[NAN, NAN, 3.0], &input_grad);
}

fn padding_never_wins<B: ConvkitBackend>() {
    let options = MaxPoolOptions::new([2]).with_padding([(3, 1)]);
    let output = [-INFINITY, -INFINITY, -INFINITY, -4.0];
    assert_pools::<B>(
        &[-INFINITY, -INFINITY, -INFINITY, -4.0],
        options,
        &output,
        &[2.0, 3.0, 0.0, 4.0],
    );
}

fn no_window_starts_in_the_padding_after<B: ConvkitBackend>() {
    let line = [1.0, 2.0, 3.0, 4.0, 5.0];
    let options = MaxPoolOptions::new([2]).with_ceil_mode(true);
    assert_pools::<B>(&line, options, &[2.0, 4.0, 5.0], &[0.0, 1.0, 0.0, 2.0, 3.0]);
    assert_pools::<B>(
        &line,
        options.with_padding([1]),
        &[1.0, 3.0, 5.0],
        &[1.0, 0.0, 2.0, 0.0, 3.0],
    );
    assert_pools::<B>(&[7.0], options, &[7.0], &[1.0]);
}

fn only_training_finds_the_indices<B: ConvkitBackend>() {
    let pool = MaxPool3dConfig::new([2; 3]).init();
    let shape = [1, 3, 4, 6, 37];
    let plans = plans_on(&[&shape], || {
        values(pool.forward(random::<B, 5>(shape)));
        let input = random::<Autodiff<B>, 5>(shape).require_grad();
        values(input.grad(&pool.forward(input.clone()).sum().backward()).unwrap());
    });
    assert_own_kernels::<B>(&plans, &["MaxPool", "MaxPool", "MaxPoolGrad"]);
    let keeps_indices = |op: &Op| matches!(op, Op::MaxPool(pool) if pool.keeps_indices);
    assert!(!keeps_indices(&plans[0].0) && keeps_indices(&plans[1].0));
}

on_every_backend!(
    the_first_of_equal_entries_wins,
    nan_beats_every_number,
    padding_never_wins,
    no_window_starts_in_the_padding_after,
    only_training_finds_the_indices,
);

#[test]
fn the_1d_layer_replaces_burns() {
    for padding in [PaddingConfig1d::Valid, PaddingConfig1d::Same, PaddingConfig1d::Explicit(1, 2)]
    {
        let config = theirs::MaxPool1dConfig::new(4).with_stride(3).with_padding(padding.clone());
        let ours = MaxPool1dConfig::new(4).with_stride(3).with_padding(padding).init();
        let loaded = MaxPool1dConfig::load_binary(config.to_string().as_bytes()).unwrap().init();
        let theirs = config.init();
        assert_eq!([ours.to_string(), loaded.to_string()], [(); 2].map(|()| theirs.to_string()));
        assert_eq!(
            output_and_grad::<NdArray, _>([2, 3, 20], |x| ours.forward(x)),
            output_and_grad::<NdArray, _>([2, 3, 20], |x| theirs.forward(x))
        );
    }
}

#[test]
fn the_2d_layer_replaces_burns() {
    let config = theirs::MaxPool2dConfig::new([3, 2])
        .with_strides([2, 1])
        .with_padding(PaddingConfig2d::Explicit(1, 0, 1, 0))
        .with_dilation([1, 2])
        .with_ceil_mode(true);
    let ours = MaxPool2dConfig::load_binary(config.to_string().as_bytes()).unwrap();
    let theirs = theirs::MaxPool2dConfig::load_binary(ours.to_string().as_bytes()).unwrap().init();
    let ours =
        Module::<Flex>::load_record(ours.init(), Module::<Flex>::into_record(theirs.clone()));
    assert_eq!(ours.to_string(), config.init().to_string());
    let shape = [2, 3, 10, 9];
    assert_eq!(
        output_and_grad::<NdArray, _>(shape, |x| ours.forward(x)),
        output_and_grad::<NdArray, _>(shape, |x| theirs.forward(x))
    );
}

#[test]
fn a_saved_3d_config_loads() {
    let pool = MaxPool3dConfig::load(fixture("fixtures/stored/max_pool3d.json")).unwrap().init();
    assert_eq!(
        pool.to_string(),
        "MaxPool3d {kernel_size: [3, 2, 2], stride: [2, 2, 1], \
         padding: Asymmetric([(1, 1), (0, 1), (0, 0)]), dilation: [1, 1, 2], ceil_mode: true}"
    );
}

#[test]
fn mistakes_name_their_cause() {
    let pool = MaxPool2dConfig::new([2, 5]).with_strides([2, 2]).with_ceil_mode(true).init();
    let message = panic_message(|| pool.forward(random::<Flex, 4>([1, 1, 4, 3])));
    assert_eq!(
        message,
        "max_pool: along width the kernel spans 5 (size 5, dilation 1) but the padded input is only \
         3 long (0 + 3 + 0); it must be at least 5"
    );
    assert_eq!(pool.output_shape([1, 1, 4, 3]).unwrap_err().to_string(), message);
    let options = MaxPoolOptions::new([2, 2]).with_padding(Padding::Same);
    assert_eq!(options.output_shape([0, 3, 7, 8]), Ok([0, 3, 4, 4]));
    assert_eq!(options.output_shape([3, 7, 8]).unwrap_err().kind(), ShapeErrorKind::Rank);
    let message = panic_message(|| MaxPool1dConfig::new(2).with_stride(0).init());
    assert!(message.starts_with("max_pool: the stride along width is 0"), "{message}");
}
