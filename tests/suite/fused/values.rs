//! The output and all four gradients equal those of the separate operations.

use burn::backend::{Flex, Wgpu};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::{Conv2dConfig, Conv3dConfig, ConvTranspose3dConfig};
use burn_convkit::ops::Then;
use burn_convkit::{Activation, Algorithm, ConvkitBackend};

use super::problem::{ACTIVATIONS, Layer, Problem, burns_activation, fused, generic_fused};
use crate::support::{assert_close, random, values};

const BOTH: &[&str] = &["bias", "residual"];

const IMAGE: Layer = Layer::new(&[2, 5, 6, 9], &[19, 5, 3, 3]);
const UPSAMPLED: Layer = Layer::transposed(&[2, 5, 4, 7], &[5, 3, 3, 4]);
const WINOGRAD: Layer = Layer { algorithm: Algorithm::WinogradF2, ..IMAGE };
const VOLUME: Layer = Layer::new(&[1, 3, 4, 5, 7], &[6, 3, 3, 3, 3]);

/// Each kernel has a last pass of its own, so each must be reached.
const LAYERS: [Layer; 13] = [
    Layer::new(&[2, 3, 37], &[4, 3, 5]),
    Layer { stride: 2, groups: 2, ..Layer::new(&[1, 6, 9, 11], &[34, 3, 3, 2]) },
    Layer::new(&[2, 9, 3, 7], &[17, 9, 1, 1]),
    VOLUME,
    Layer { groups: 3, ..Layer::new(&[2, 3, 3, 37], &[3, 1, 3, 3]) },
    Layer { groups: 3, ..Layer::new(&[2, 3, 11, 37], &[3, 1, 3, 3]) },
    WINOGRAD,
    Layer { algorithm: Algorithm::WinogradF4, ..VOLUME },
    Layer { algorithm: Algorithm::Auto, ..IMAGE },
    // No tap reaches every third output, which is then only the bias and the residual.
    Layer { stride: 3, ..Layer::transposed(&[2, 3, 9], &[3, 17, 2]) },
    UPSAMPLED,
    Layer { stride: 1, groups: 3, ..Layer::transposed(&[1, 3, 11, 21], &[3, 1, 3, 3]) },
    Layer { groups: 2, ..Layer::transposed(&[1, 4, 3, 2, 5], &[4, 3, 2, 3, 3]) },
];

fn f32_tolerance(layer: Layer) -> f64 {
    if matches!(layer.algorithm, Algorithm::Gemm | Algorithm::WinogradF2) { 1e-5 } else { 1e-4 }
}

fn every_activation_with_and_without_bias_and_residual<B: ConvkitBackend>() {
    for layer in [IMAGE, UPSAMPLED] {
        for addends in [&[][..], &["bias"], &["residual"], BOTH] {
            for activation in ACTIVATIONS {
                let problem = Problem::new(layer, addends, activation, DType::F32);
                problem.assert_solved_by::<B>(fused, 1e-5);
            }
        }
    }
}

/// The backward pass of `Relu` reads the output, and that of `Silu` a second result.
fn every_kind_of_layer<B: ConvkitBackend>() {
    for layer in LAYERS {
        for activation in [Activation::Relu, Activation::Silu] {
            let problem = Problem::new(layer, BOTH, activation, DType::F32);
            problem.assert_solved_by::<B>(fused, f32_tolerance(layer));
        }
    }
}

on_every_backend!(every_activation_with_and_without_bias_and_residual, every_kind_of_layer);

#[test]
fn the_kernels_and_the_generic_path_agree_in_f64() {
    for layer in LAYERS {
        for activation in ACTIVATIONS {
            let problem = Problem::new(layer, BOTH, activation, DType::F64);
            problem.assert_solved_by::<Flex>(fused, 1e-11);
            problem.assert_solved_by::<Flex>(generic_fused, 1e-11);
        }
    }
}

/// A gradient is rounded three times: as the saved argument, after the derivative, and as a sum.
/// `guarantees` holds each operator to one rounding.
fn half_types<B: ConvkitBackend>(dtype: DType, rounding: f64) {
    for layer in [IMAGE, UPSAMPLED, WINOGRAD] {
        for activation in [Activation::Relu, Activation::Silu] {
            let problem = Problem::new(layer, BOTH, activation, dtype);
            problem.assert_solved_by::<B>(fused, 3.0 * rounding);
        }
    }
}

#[test]
fn half_types_on_the_cpu() {
    half_types::<Flex>(DType::F16, 2f64.powi(-11));
    half_types::<Flex>(DType::BF16, 2f64.powi(-8));
}

/// A shader may round towards zero, which is a whole unit of the last place.
#[test]
#[ignore = "needs a GPU adapter"]
fn f16_on_wgpu() {
    half_types::<Wgpu>(DType::F16, 2f64.powi(-10));
}

/// `forward_fused` is given the layer's plain output, and must finish it as `Then` says.
#[track_caller]
fn assert_layer_fuses<const D: usize>(
    plain: Tensor<Flex, D>,
    forward_fused: impl Fn(Then<Flex, D>) -> Tensor<Flex, D>,
) {
    assert_eq!(values(forward_fused(Then::new())), values(plain.clone()));
    let residual = random(plain.dims()).flip([-1]);
    let fused = forward_fused(Then::new().add(residual.clone()).activate(Activation::Silu));
    let separate = burns_activation(Activation::Silu, plain + residual);
    assert_close(&values(fused), &values(separate), 1e-5);
}

#[test]
fn each_layer_fuses_with_its_own_options_and_takes_an_unbatched_input() {
    let device = Default::default();
    let image = random::<Flex, 3>([4, 7, 8]);
    let volume = random::<Flex, 5>([2, 4, 3, 5, 6]);

    let conv = Conv2dConfig::new([4, 6], [3, 2]).with_stride([2, 1]).with_groups(2).init(&device);
    assert_layer_fuses(conv.forward(image.clone()), |then| conv.forward_fused(image.clone(), then));
    let conv = Conv3dConfig::new([4, 5], [3; 3]).with_padding([1, 0, 2]).init(&device);
    assert_layer_fuses(conv.forward(volume.clone()), |then| {
        conv.forward_fused(volume.clone(), then)
    });
    let up = ConvTranspose3dConfig::new([4, 3], [2; 3]).with_stride([2; 3]).init(&device);
    assert_layer_fuses(up.forward(volume.clone()), |then| up.forward_fused(volume.clone(), then));
}
