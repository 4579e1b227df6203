//! Average pools and resizing.

use burn::backend::{Autodiff, Flex};
use burn::nn::{PaddingConfig1d, PaddingConfig2d, interpolate, pool};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::*;
use burn_convkit::ops::{AvgPoolOptions, ResizeOptions, adaptive_avg_pool, avg_pool, resize};
use burn_convkit::{ConvkitBackend, ShapeErrorKind};

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

fn line<B: Backend>(entries: &[f64]) -> Tensor<B, 3> {
    tensor(entries.into(), [1, 1, entries.len()], DType::F32)
}

fn what_overhangs_never_counts<B: ConvkitBackend>() {
    let pooled = |options| values(avg_pool(line::<B>(&[2.0, 4.0, 6.0, 8.0, 10.0]), options));
    let options = AvgPoolOptions::new([2]).with_ceil_mode(true);
    assert_eq!(pooled(options), [3.0, 7.0, 10.0]);
    assert_eq!(pooled(options.with_padding([1])), [1.0, 5.0, 9.0]);
    let only_entries = options.with_count_include_pad(false);
    assert_eq!(pooled(only_entries.with_padding([(3, 0)])), [0.0, 2.0, 5.0, 9.0]);
}

/// The expected values are those of PyTorch's `interpolate`.
fn a_scale_decides_the_positions_as_in_pytorch<B: ConvkitBackend>() {
    let ramp = || line::<B>(&[0.0, 3.0, 6.0]);
    let linear = |options: ResizeOptions<1>| {
        values(resize(ramp(), options.with_mode(InterpolateMode::Linear)))
    };
    assert_close(&linear(ResizeOptions::by_scale([1.5])), &[0.0, 1.5, 3.5, 5.5], 1e-6);
    assert_close(&linear(ResizeOptions::to_size([4])), &[0.0, 1.875, 4.125, 6.0], 1e-6);
    assert_eq!(values(resize(ramp(), ResizeOptions::by_scale([1.5]))), [0.0, 0.0, 3.0, 6.0]);

    let same_length = || ResizeOptions::by_scale([1.3]);
    assert_eq!(values(resize(ramp(), same_length())), [0.0, 0.0, 3.0]);
    let exact = same_length().with_mode(InterpolateMode::NearestExact);
    assert_eq!(values(resize(ramp(), exact)), [0.0, 3.0, 3.0]);
    assert_eq!(linear(same_length()), [0.0, 3.0, 6.0]);
}

fn an_infinity_reaches_only_the_outputs_that_read_it<B: ConvkitBackend>() {
    let mut entries = vec![1.0; 40];
    entries[20] = f64::INFINITY;
    let options = ResizeOptions::to_size([79]).with_mode(InterpolateMode::Linear);
    let resized = values(resize(line::<B>(&entries), options.with_align_corners(true)));
    let reached: Vec<_> = (0..79).filter(|&at| resized[at] != 1.0).collect();
    assert_eq!(reached, [39, 40, 41]);
}

fn a_gradient_is_one_gather_with_the_same_bits_on_every_run<B: ConvkitBackend>() {
    let config = Interpolate3dConfig::new().with_scale_factor(Some([2.0; 3]));
    let up = config.with_mode(InterpolateMode::Linear).init();
    let shape = [2, 3, 5, 7, 11];
    let run = || output_and_grad::<B, _>(shape, |x| up.forward(x)).map(|values| bits(&values));
    let plans = plans_on(&[&shape], || assert_eq!(run(), run()));
    assert_own_kernels::<B>(&plans, &["Resample"; 4]);
}

fn an_empty_batch_stays_in_the_graph<B: ConvkitBackend>() {
    let input = Tensor::<Autodiff<B>, 4>::empty([0, 3, 4, 4], &Default::default()).require_grad();
    let output = adaptive_avg_pool(input.clone(), [2, 3]);
    assert_eq!(output.dims(), [0, 3, 2, 3]);
    let grad = Tensor::empty(output.dims(), &Default::default());
    let grads = convkit_harness::backward_from(output, grad);
    assert_eq!(input.grad(&grads).unwrap().dims(), [0, 3, 4, 4]);
}

on_every_backend!(
    what_overhangs_never_counts,
    a_scale_decides_the_positions_as_in_pytorch,
    an_infinity_reaches_only_the_outputs_that_read_it,
    a_gradient_is_one_gather_with_the_same_bits_on_every_run,
    an_empty_batch_stays_in_the_graph,
);

/// Our layer, from the saved config of Burn's, gives that one's output and gradient.
macro_rules! assert_replaces {
    ($ours:ident, $theirs:expr, $shape:expr) => {{
        let config = $theirs;
        let ours = reloaded::<$ours>(&config).init();
        let theirs = config.init();
        assert_each_close(
            &output_and_grad::<Flex, _>($shape, |x| ours.forward(x)),
            &output_and_grad::<Flex, _>($shape, |x| theirs.forward(x)),
        );
    }};
}

#[test]
fn the_pools_replace_burns() {
    let strided = pool::AvgPool1dConfig::new(3).with_stride(2);
    assert_replaces!(
        AvgPool1dConfig,
        strided.with_padding(PaddingConfig1d::Explicit(1, 1)),
        [2, 3, 20]
    );
    let padded =
        pool::AvgPool2dConfig::new([3, 2]).with_padding(PaddingConfig2d::Explicit(1, 1, 1, 1));
    assert_replaces!(AvgPool2dConfig, padded.with_count_include_pad(false), [2, 3, 10, 9]);
    assert_replaces!(AdaptiveAvgPool1dConfig, pool::AdaptiveAvgPool1dConfig::new(7), [2, 3, 20]);
    assert_replaces!(
        AdaptiveAvgPool2dConfig,
        pool::AdaptiveAvgPool2dConfig::new([3, 4]),
        [2, 3, 10, 9]
    );
}

#[test]
fn the_resizes_replace_burns() {
    let doubling = interpolate::Interpolate1dConfig::new().with_scale_factor(Some(2.0));
    assert_replaces!(Interpolate1dConfig, doubling, [2, 3, 20]);
    for align_corners in [false, true] {
        let linear = interpolate::Interpolate2dConfig::new()
            .with_scale_factor(Some([1.5, 2.0]))
            .with_mode(interpolate::InterpolateMode::Linear);
        assert_replaces!(
            Interpolate2dConfig,
            linear.with_align_corners(align_corners),
            [2, 3, 5, 9]
        );
    }
}

#[test]
fn saved_3d_configs_load() {
    let path = |name: &str| fixture(&format!("fixtures/stored/{name}.json"));
    let printed = [
        AvgPool3dConfig::load(path("avg_pool3d")).unwrap().init().to_string(),
        AdaptiveAvgPool3dConfig::load(path("adaptive_avg_pool3d")).unwrap().init().to_string(),
        Interpolate3dConfig::load(path("interpolate3d")).unwrap().init().to_string(),
    ];
    let expected = [
        "AvgPool3d {kernel_size: [3, 2, 2], stride: [2, 2, 1], padding: Same, \
         count_include_pad: false, ceil_mode: true}",
        "AdaptiveAvgPool3d {output_size: [1, 2, 3]}",
        "Interpolate3d {mode: NearestExact, output_size: None, \
         scale_factor: Some([1.0, 1.5, 2.0]), align_corners: false}",
    ];
    assert_eq!(printed, expected);
}

#[test]
fn mistakes_name_their_cause() {
    let image = [1, 2, 3, 4];
    let by_scale = |scale| ResizeOptions::by_scale([1.0, scale]).output_shape(image).unwrap_err();
    for (error, kind, cause) in [
        (by_scale(f64::NAN), ShapeErrorKind::InvalidOption, "the scale along width is NaN"),
        (
            by_scale(0.1),
            ShapeErrorKind::NoOutput,
            "along width the input's 4 entries would give no",
        ),
        (
            by_scale(1e300),
            ShapeErrorKind::PastLimit,
            "along width the output is longer than the limit",
        ),
        (
            ResizeOptions::to_size([5]).output_shape(image).unwrap_err(),
            ShapeErrorKind::Rank,
            "it must be [batch, channels, width]",
        ),
    ] {
        assert_eq!((error.operator(), error.kind()), ("resize", kind));
        assert!(error.to_string().contains(cause), "{error}");
    }
    let message = panic_message(|| Interpolate2dConfig::new().init());
    assert!(message.ends_with("set exactly one of them"), "{message}");
    let message = panic_message(|| avg_pool(random::<Flex, 4>(image), AvgPoolOptions::new([4, 1])));
    assert!(message.starts_with("avg_pool: along height the kernel spans 4"), "{message}");
}
