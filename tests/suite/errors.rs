//! Mistakes are refused on the caller's thread, with the cause.

use burn::backend::{Flex, Wgpu};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::{Conv3dConfig, ConvTranspose3dConfig};
use burn_convkit::ops::{ConvOptions, ConvTransposeOptions, conv_transpose3d, conv3d};

use crate::support::{another_wgpu_device, panic_message, random, tensor};

fn shape_mistakes_name_their_cause<B: ConvkitBackend>() {
    let plain = ConvOptions::<3>::new();
    let input = [1, 4, 5, 5, 2];
    let weight = [6, 4, 1, 1, 1];
    let mistakes = [
        (
            input,
            [6, 3, 1, 1, 1],
            plain,
            "has 4 channels, but the weight [6, 3, 1, 1, 1] in 1 group(s) takes 3",
        ),
        (input, [6, 4, 1, 0, 1], plain, "the kernel size along height is 0"),
        (input, weight, plain.with_stride([0, 1, 1]), "the stride along depth is 0"),
        (input, weight, plain.with_dilation([1, 1, 0]), "the dilation along width is 0"),
        (input, weight, plain.with_groups(0), "groups is 0"),
        (
            input,
            [6, 1, 1, 1, 1],
            plain.with_groups(4),
            "6 output channels cannot be split into 4 group(s)",
        ),
        // Truncating division would find one output here.
        (
            input,
            [6, 4, 1, 1, 3],
            plain.with_stride([1, 1, 2]),
            "along width the kernel spans 3 (size 3, dilation 1) but the padded input is only 2",
        ),
        ([1, 4, 0, 5, 5], weight, plain, "the input's depth is 0"),
    ];
    for (input, weight, options, cause) in mistakes {
        let [x, w] = [input, weight].map(|shape| Tensor::<B, 5>::empty(shape, &Default::default()));
        let message = panic_message(|| conv3d(x, w, None, options));
        assert!(message.starts_with("conv3d: ") && message.contains(cause), "{message}");
        assert_eq!(options.output_shape(input, weight).unwrap_err().to_string(), message);
    }

    let message =
        panic_message(|| conv3d::<B, 5>(random(input), random(weight), Some(random([5])), plain));
    assert_eq!(message, "conv3d: the bias has 5 entries, but there are 6 output channels");
    let message = panic_message(|| conv3d::<B, 3>(random([4, 5, 5]), random(weight), None, plain));
    assert!(
        message.contains("it must be [batch, channels, depth, height, width] or [channels, depth"),
        "{message}"
    );
    let cropped = ConvTransposeOptions::new().with_padding([0, 0, 1]);
    let message = panic_message(|| {
        conv_transpose3d::<B, 5>(random(input), random([4, 6, 1, 1, 1]), None, cropped)
    });
    assert!(
        message.starts_with("conv_transpose3d: along width the padding (1 + 1) removes all 2"),
        "{message}"
    );
}

on_every_backend!(shape_mistakes_name_their_cause);

#[test]
fn mixed_types_are_refused() {
    let single = random::<Flex, 5>([1; 5]);
    let double = tensor::<Flex, 5>(vec![1.0], [1; 5], DType::F64);
    let message =
        panic_message(|| conv3d(single.clone(), double.clone(), None, ConvOptions::new()));
    assert_eq!(
        message,
        "conv3d: the input is f32 but the weight is f64; cast one to the other's type"
    );
    let message =
        panic_message(|| conv3d(double.clone(), double, Some(random([1])), ConvOptions::new()));
    assert!(message.contains("the input is f64 but the bias is f32"), "{message}");
}

#[test]
fn a_bad_config_is_refused_before_anything_is_allocated() {
    let device = Default::default();
    let message =
        panic_message(|| Conv3dConfig::new([3, 4], [1; 3]).with_groups(2).init::<Flex>(&device));
    assert!(message.starts_with("conv3d: 3 input channels cannot be split into 2"), "{message}");
    let message =
        panic_message(|| ConvTranspose3dConfig::new([1, 1], [1 << 30; 3]).init::<Flex>(&device));
    assert!(message.starts_with("conv_transpose3d: the kernel [1073741824, "), "{message}");
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_result_too_large_for_the_device_is_refused_on_wgpu() {
    let options = ConvOptions::new().with_padding([1000; 3]);
    let message =
        panic_message(|| conv3d::<Wgpu, 5>(random([1; 5]), random([1; 5]), None, options));
    assert!(message.starts_with("conv3d: a tensor of 8012006001 elements is needed"), "{message}");
}

#[test]
#[ignore = "needs a GPU adapter"]
fn mixed_devices_are_refused_on_wgpu() {
    let other = another_wgpu_device();
    let weight = Tensor::<Wgpu, 5>::ones([1; 5], &other);
    let message = panic_message(|| conv3d(random([1; 5]), weight, None, ConvOptions::new()));
    assert!(
        message.starts_with(&format!(
            "conv3d: the input is on DefaultDevice but the weight is on {other:?}"
        )),
        "{message}"
    );
}

#[test]
fn a_config_with_an_unknown_key_is_refused_by_name() {
    #[track_caller]
    fn assert_refused<C: Config>(config: C, key: &str) {
        let mut saved = serde_json::to_value(&config).unwrap();
        assert!(C::load_binary(saved.to_string().as_bytes()).is_ok());
        saved[key] = 2.into();
        let error = C::load_binary(saved.to_string().as_bytes()).unwrap_err().to_string();
        assert!(error.contains(&format!("unknown field `{key}`")), "{error}");
    }
    use burn_convkit::nn::*;
    assert_refused(Conv2dConfig::new([1, 2], [3; 2]), "strides");
    assert_refused(Conv3dConfig::new([1, 2], [3; 3]), "group");
    assert_refused(ConvTranspose3dConfig::new([1, 2], [3; 3]), "output_padding");
    assert_refused(RowConvConfig::new(2, 3), "groups");
    assert_refused(GroupNormConfig::new(1, 2), "eps");
    assert_refused(BatchNormConfig::new(2), "affine");
    assert_refused(UnfoldConfig::new([2]), "strides");
    assert_refused(FoldConfig::new([4], [2]), "averaged");
    assert_refused(SparseConvConfig::new([1, 2], [3]), "dimension");
    assert_refused(SparseConvTransposeConfig::new([1, 2], [3]), "strides");
    assert_refused(SparsePoolConfig::new(burn_convkit::sparse::PoolMode::Max, [2]), "strides");
}
