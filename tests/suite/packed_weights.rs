//! A layer packs its weights once for inference, and never answers from stale ones.

use burn::backend::{Autodiff, Flex, NdArray};
use burn::module::{AutodiffModule, ModuleMapper, Param};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::cpu::Effect;
use burn_convkit::nn::{Conv2d, Conv2dConfig, ConvTranspose2dConfig};
use burn_convkit::ops::{ConvOptions, Then, conv2d};
use burn_convkit::{Activation, Algorithm, ConvkitBackend};

use crate::heap::{Growth, MIB, alone};
use crate::support::{bits, random, values};

const INPUT: [usize; 4] = [1, 24, 10, 10];

fn layer<B: Backend>(channels: [usize; 2]) -> Conv2d<B> {
    Conv2dConfig::new(channels, [3, 3])
        .with_algorithm(Algorithm::WinogradF4)
        .init(&Default::default())
}

/// Three calls take a layer from nothing kept to packed weights. Each must give the bits of the
/// plain function, which keeps nothing.
#[track_caller]
fn assert_current<B: ConvkitBackend>(layer: &Conv2d<B>, shape: [usize; 4]) {
    let input = random::<B, 4>(shape).cast(layer.weight.dtype());
    let options = ConvOptions::new().with_algorithm(layer.algorithm).with_stride(layer.stride);
    let want =
        conv2d(input.clone(), layer.weight.val(), layer.bias.as_ref().map(Param::val), options);
    let want = bits(&values(want));
    for _ in 0..3 {
        assert!(bits(&values(layer.forward(input.clone()))) == want);
    }
}

/// Changes each parameter, as an optimiser does.
struct Doubling;

impl<B: Backend> ModuleMapper<B> for Doubling {
    fn map_float<const D: usize>(&mut self, param: Param<Tensor<B, D>>) -> Param<Tensor<B, D>> {
        param.map(|values| values * 2.0)
    }
}

fn every_way_to_change_a_layer_takes_effect<B: ConvkitBackend>() {
    let mut conv = layer::<B>([24, 40]);
    assert_current(&conv, INPUT);

    // Without the layer's own clone of the weight, these two would write in place.
    conv.weight = conv.weight.map(|weight| weight * 3.0);
    assert_current(&conv, INPUT);
    conv.weight = conv.weight.map(|weight| weight.slice_fill(s![5, 2], 1.0));
    assert_current(&conv, INPUT);
    // These start in the same memory, but have other values in their places.
    conv.weight = conv.weight.map(|weight| weight.swap_dims(2, 3));
    assert_current(&conv, INPUT);
    conv.weight = conv.weight.map(|weight| weight.flip([0]));
    assert_current(&conv, INPUT);

    conv = conv.map(&mut Doubling);
    assert_current(&conv, INPUT);
    conv = conv.load_record(layer::<B>([24, 40]).into_record());
    assert_current(&conv, INPUT);
    conv.bias = conv.bias.map(|bias| bias.map(|values| values + 1.0));
    assert_current(&conv, INPUT);
    conv.algorithm = Algorithm::WinogradF2;
    assert_current(&conv, INPUT);
    assert_current(&conv, [2, 24, 31, 17]);
    (conv.algorithm, conv.stride) = (Algorithm::Gemm, [2, 2]);
    assert_current(&conv, INPUT);
}

fn a_clone_goes_its_own_way<B: ConvkitBackend>() {
    let conv = layer::<B>([24, 40]);
    assert_current(&conv, INPUT);
    let mut clone = conv.clone();
    clone.weight = clone.weight.map(|weight| -weight);
    assert_current(&clone, INPUT);
    assert_current(&conv, INPUT);
}

#[test]
fn no_change_is_missed_on_flex() {
    every_way_to_change_a_layer_takes_effect::<Flex>();
    a_clone_goes_its_own_way::<Flex>();
}

#[test]
fn no_change_is_missed_on_ndarray() {
    every_way_to_change_a_layer_takes_effect::<NdArray>();
    a_clone_goes_its_own_way::<NdArray>();
}

#[test]
fn a_change_of_type_takes_effect() {
    let mut conv = layer::<Flex>([24, 40]);
    conv.bias = None;
    for dtype in [DType::F64, DType::F32, DType::F16, DType::BF16] {
        conv.weight = conv.weight.map(|weight| weight.cast(dtype));
        assert_current(&conv, INPUT);
    }
}

#[test]
fn each_valid_model_has_the_weights_of_its_step() {
    let mut conv = layer::<Autodiff<Flex>>([24, 40]);
    for _ in 0..2 {
        assert_current(&conv.valid(), INPUT);
        conv = conv.map(&mut Doubling);
    }
}

#[test]
fn a_transposed_layer_follows_its_weight_and_its_last_steps() {
    let mut conv = ConvTranspose2dConfig::new([24, 8], [2, 2])
        .with_stride([2, 2])
        .with_bias(false)
        .init::<Flex>(&Default::default());
    let input = random::<Flex, 4>(INPUT);
    let [.., first] = [(); 3].map(|()| conv.forward(input.clone()));
    conv.weight = conv.weight.map(|weight| weight * 2.0);
    let [.., doubled] = [(); 3].map(|()| conv.forward(input.clone()));
    assert_eq!(values(doubled.clone()), values(first * 2.0));
    let rectified = conv.forward_fused(input, Then::new().activate(Activation::Relu));
    assert_eq!(values(rectified), values(doubled.clamp_min(0.0)));
}

#[test]
fn the_second_call_packs_and_later_ones_do_not() {
    alone("packed_weights::the_second_call_packs_and_later_ones_do_not", 2, || {
        Effect::AllocatorHint.turn_off();
        Effect::ScratchPool.turn_off();
        // Its transformed weights take 9 MiB, and all else that a call holds takes under 4.
        let conv = layer::<Flex>([256, 256]);
        let input = random::<Flex, 4>([1, 256, 10, 10]);
        drop(conv.weight.val());
        let call = || Growth::of(|| drop(conv.forward(input.clone())));
        let [first, second, third] = [(); 3].map(|()| call());
        assert!(first.kept < MIB && second.kept > 9 * MIB, "{first:?} {second:?}");
        assert!(third.peak < 4 * MIB, "{third:?}");

        let before = crate::heap::HEAP.current_usage();
        Effect::PackedWeights.turn_off();
        drop(conv.forward(input.clone()));
        assert!(crate::heap::HEAP.current_usage() < before - 8 * MIB);
    });
}
