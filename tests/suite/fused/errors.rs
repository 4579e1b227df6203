//! A residual that does not fit is refused on the caller's thread, and the message names both sides.

use burn::backend::{Flex, Wgpu};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ops::{
    ConvOptions, ConvTransposeOptions, Then, conv_fused, conv_transpose_fused,
};
use burn_convkit::{Activation, ConvkitBackend, generic};

use crate::support::{another_wgpu_device, panic_message, random};

/// Of a convolution whose output is `[2, 4, 5]`.
fn refusal_of<B: ConvkitBackend>(residual: Tensor<B, 3>) -> String {
    let then = Then::new().add(residual);
    let options = ConvOptions::<1>::new();
    panic_message(|| conv_fused(random([2, 3, 6]), random([4, 3, 2]), None, options, then))
}

fn a_residual_of_another_shape_is_refused<B: ConvkitBackend>() {
    // The input's shape, one that would broadcast, and one with as many elements.
    for shape in [[2, 3, 6], [1, 4, 5], [2, 5, 4]] {
        assert_eq!(
            refusal_of::<B>(random(shape)),
            format!("conv1d: the residual has shape {shape:?}, but the output has [2, 4, 5]")
        );
    }
    let input = random::<B, 3>([2, 3, 6]);
    let then = Then::new().add(input.clone());
    let options = ConvTransposeOptions::<1>::new();
    assert_eq!(
        panic_message(|| conv_transpose_fused(input, random([3, 3, 2]), None, options, then)),
        "conv_transpose1d: the residual has shape [2, 3, 6], but the output has [2, 3, 7]"
    );
}

on_every_backend!(a_residual_of_another_shape_is_refused);

#[test]
fn a_residual_of_another_type_is_refused_on_both_paths() {
    let residual = random::<Flex, 3>([2, 4, 5]).cast(DType::F64);
    let message = refusal_of(residual.clone());
    assert!(message.starts_with("conv1d: the input is f32 but the residual is f64"), "{message}");

    let then = Then::new().add(residual);
    let options = ConvOptions::<1>::new();
    let call = || generic::conv_fused(random([2, 3, 6]), random([4, 3, 2]), None, options, then);
    assert_eq!(panic_message(call), message);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_residual_on_another_device_is_refused_on_wgpu() {
    let other = another_wgpu_device();
    let message = refusal_of(Tensor::<Wgpu, 3>::ones([2, 4, 5], &other));
    let cause = format!("conv1d: the input is on DefaultDevice but the residual is on {other:?}");
    assert!(message.starts_with(&cause), "{message}");
}

#[test]
fn steps_that_no_kernel_can_do_in_their_order_are_refused() {
    let residual = || random::<Flex, 3>([1; 3]);
    let added = || Then::new().add(residual());
    let activated = || Then::new().activate(Activation::Relu);
    for (message, cause) in [
        (panic_message(|| added().add(residual())), "there already is a residual"),
        (panic_message(|| activated().add(residual())), "cannot follow the activation Relu"),
        (
            panic_message(|| activated().activate(Activation::Silu)),
            "already is the activation Relu",
        ),
    ] {
        assert!(message.starts_with("Then::") && message.contains(cause), "{message}");
    }
}
