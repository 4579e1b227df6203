//! What is particular to Winograd's algorithms.

use burn::backend::Flex;
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::{Conv2dConfig, Conv3dConfig};
use burn_convkit::ops::{ConvOptions, conv2d};
use burn_convkit::{Algorithm, ConvkitBackend};
use convkit_geometry::conv::Pass;
use convkit_geometry::winograd::Tile;
use convkit_reference::shapes::Shape;

use crate::plans::{Plans, assert_own_passes, conv_pass, conv_plans};
use crate::support::*;

fn every_height_and_width_to_13_gives_the_direct_result<B: ConvkitBackend>() {
    for (height, width) in (1..=13).flat_map(|height| (1..=13).map(move |width| (height, width))) {
        let shape = Shape::new(1, [2, 9], [1, height, width], [1, 3, 3]);
        let operands = operands::<B>(&shape);
        let want = reference(&shape, &operands);
        for (algorithm, tolerance) in &ALGORITHMS[1..] {
            assert_all_close(
                train(operands.clone(), options(&shape).with_algorithm(*algorithm)),
                &want,
                *tolerance,
            );
        }
    }
}

#[track_caller]
fn assert_all_passes_are_winograd<B: Backend>(plans: &Plans) {
    let kernels = assert_own_passes::<B>(plans, &Pass::ALL);
    assert!(kernels.iter().all(|kernel| kernel.starts_with("Winograd")), "{kernels:?}");
}

fn all_three_passes_run_the_algorithm_that_is_reported<B: ConvkitBackend>() {
    let shape = Shape::new(1, [3, 5], [3, 2, 17], [3; 3]);
    for (algorithm, tiles) in [
        (Algorithm::WinogradF2, [Tile::Two; 3]),
        (Algorithm::WinogradF4, [Tile::Four; 3]),
        (Algorithm::WinogradTiles([2, 4, 4]), [Tile::Two, Tile::Four, Tile::Four]),
    ] {
        let options = options(&shape).with_algorithm(algorithm);
        let operands = operands::<B>(&shape);
        assert_eq!(
            options.algorithm_for::<B>(&operands[0].dims(), &operands[1].dims()),
            Ok(algorithm)
        );
        let plans = conv_plans(&shape, || drop(train(operands, options).map(values)));
        assert_all_passes_are_winograd::<B>(&plans);
        assert!(plans.iter().all(|(op, _)| conv_pass(op).0.winograd() == Some(tiles)), "{plans:?}");
    }
}

fn a_nan_stays_within_the_tiles_that_read_it<B: ConvkitBackend>() {
    let mut image = vec![1.0; 16 * 16];
    image[6 * 16 + 6] = f64::NAN;
    let options = ConvOptions::new().with_padding([1, 1]).with_algorithm(Algorithm::WinogradF4);
    let output = values(conv2d::<B, 4>(
        tensor(image, [1, 1, 16, 16], DType::F32),
        random([1, 1, 3, 3]),
        None,
        options,
    ));
    for (position, value) in output.into_iter().enumerate() {
        let within = |range: std::ops::Range<usize>| {
            range.contains(&(position / 16)) && range.contains(&(position % 16))
        };
        assert!(if value.is_nan() { within(4..8) } else { !within(5..8) }, "{position}: {value}");
    }
}

/// What docs/accuracy.md says of a no-data value.
fn an_outlier_spoils_its_tile_but_under_gemm_only_its_windows<B: ConvkitBackend>() {
    let spoiled = |algorithm, outlier| -> Vec<[usize; 2]> {
        let mut image = vec![1.1; 16 * 16];
        image[6 * 16 + 6] = outlier;
        let input = tensor::<B, 4>(image, [1, 1, 16, 16], DType::F32);
        let weight = tensor(vec![0.1; 9], [1, 1, 3, 3], DType::F32);
        let output =
            values(conv2d(input, weight, None, ConvOptions::new().with_algorithm(algorithm)));
        let is_right = |at: &usize| (output[*at] - 0.99).abs() < 1e-4;
        (0..14 * 14).filter(|at| !is_right(at)).map(|at| [at / 14, at % 14]).collect()
    };
    for outlier in [1e6, -3.4e38] {
        let windows: Vec<_> = (4..7).flat_map(|y| (4..7).map(move |x| [y, x])).collect();
        assert_eq!(spoiled(Algorithm::Gemm, outlier), windows);
        let in_tiles = spoiled(Algorithm::WinogradF4, outlier);
        assert!(
            in_tiles.len() >= 9 && in_tiles.as_flattened().iter().all(|at| (4..8).contains(at)),
            "{in_tiles:?}"
        );
    }
}

on_every_backend!(
    an_outlier_spoils_its_tile_but_under_gemm_only_its_windows,
    every_height_and_width_to_13_gives_the_direct_result,
    all_three_passes_run_the_algorithm_that_is_reported,
    a_nan_stays_within_the_tiles_that_read_it,
);

/// Transformed in f16, this checkerboard would overflow.
fn half_types_transform_in_f32<B: ConvkitBackend>(
    run: impl Fn([Tensor<B, 5>; 3], ConvOptions<3>) -> [Tensor<B, 5>; 3],
) {
    let shape = Shape::new(1, [1, 2], [8; 3], [3; 3]);
    let board = (0..512usize)
        .map(|i| if (i + i / 8 + i / 64) % 2 == 0 { 2000.0 } else { -2000.0 })
        .collect();
    let small = |like: Tensor<B, 5>| {
        tensor(
            values(like.clone()).iter().map(|value| value / 64.0).collect(),
            like.dims(),
            DType::F16,
        )
    };
    let [_, weight, grad] = operands::<B>(&shape);
    let operands = [tensor(board, [1, 1, 8, 8, 8], DType::F16), small(weight), small(grad)];
    for (algorithm, _) in ALGORITHMS {
        let results = run(operands.clone(), options(&shape).with_algorithm(algorithm));
        // One rounding to f16.
        assert_all_close(results, &reference(&shape, &operands), 1e-3);
    }
}

#[test]
fn half_types_transform_in_f32_on_the_cpu() {
    half_types_transform_in_f32::<Flex>(train);
    half_types_transform_in_f32::<Flex>(generic_train);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn f16_transforms_in_f32_on_wgpu() {
    half_types_transform_in_f32::<burn::backend::Wgpu>(train);
}

#[test]
fn automatic_is_winograd_only_where_it_pays() {
    let picks = |config: Conv3dConfig, input: [usize; 5]| {
        config.init::<Flex>(&Default::default()).algorithm_for(&input).unwrap()
    };
    let dense = Conv3dConfig::new([32, 32], [3; 3]).with_padding([1; 3]);
    assert_eq!(picks(dense.clone(), [1, 32, 32, 32, 32]), Algorithm::WinogradF4);
    assert_eq!(picks(dense.clone().with_stride([2; 3]), [1, 32, 32, 32, 32]), Algorithm::Gemm);
    assert_eq!(picks(dense.clone().with_groups(32), [1, 32, 32, 32, 32]), Algorithm::Gemm);
    assert_eq!(picks(dense.with_algorithm(Algorithm::Gemm), [1, 32, 32, 32, 32]), Algorithm::Gemm);
    assert_eq!(picks(Conv3dConfig::new([1, 32], [3; 3]), [1, 1, 64, 64, 64]), Algorithm::Gemm);

    let shape = Shape::new(1, [32, 32], [8, 16, 20], [3; 3]);
    let plans = conv_plans(&shape, || {
        drop(train(operands::<Flex>(&shape), options(&shape).with_algorithm(Algorithm::Auto)))
    });
    assert_all_passes_are_winograd::<Flex>(&plans);
}

#[test]
fn the_least_accurate_tiles_stay_within_the_bound_at_512_channels() {
    let shape = Shape::new(1, [512, 16], [4, 8, 8], [3; 3]);
    let operands = operands::<Flex>(&shape);
    assert_all_close(
        train(operands.clone(), options(&shape).with_algorithm(Algorithm::WinogradF4)),
        &reference(&shape, &operands),
        1e-4,
    );
}

#[test]
fn forcing_winograd_where_it_cannot_run_is_an_error() {
    let forced = |kernel| Conv2dConfig::new([2, 2], kernel).with_algorithm(Algorithm::WinogradF4);
    for (config, cause) in [
        (forced([3, 3]).with_stride([1, 2]), "needs stride 1, but the stride along width is 2"),
        (
            forced([3, 3]).with_dilation([2, 1]),
            "needs dilation 1, but the dilation along height is 2",
        ),
        (forced([4, 3]), "needs a kernel size of 1, 3, 5 or 7, but along height it is 4"),
        (forced([5, 3]), "tile of 5 taps has 2 outputs, but 4 were asked for along height"),
        (forced([1, 1]), "needs a kernel size above 1 along some axis"),
        (
            forced([3, 3]).with_algorithm(Algorithm::WinogradTiles([0, 4, 6])),
            "2 or 4 outputs, but 6 were asked for along width",
        ),
    ] {
        let message = panic_message(|| config.init::<Flex>(&Default::default()));
        assert!(message.starts_with("conv2d: ") && message.contains(cause), "{message}");

        let mut layer =
            config.clone().with_algorithm(Algorithm::Auto).init::<Flex>(&Default::default());
        layer.algorithm = config.algorithm;
        assert_eq!(panic_message(|| layer.forward(random([1, 2, 8, 8]))), message);
        assert_eq!(layer.output_shape([1, 2, 8, 8]).unwrap_err().to_string(), message);
    }
}
