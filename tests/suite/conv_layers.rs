//! The 1D layers, the transposed 2D layer, and padding modes.

use burn::backend::{Autodiff, Flex, NdArray};
use burn::module::Param;
use burn::nn::conv as theirs;
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::nn::*;
use burn_convkit::ops::{ConvOptions, Then, conv1d};
use burn_convkit::{Activation, ConvkitBackend, ShapeErrorKind};

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

/// Our layer takes the saved config and the record of Burn's, and gives that one's output and gradient.
macro_rules! assert_replaces {
    ($ours:ident, $theirs:expr, $shape:expr) => {{
        let config = $theirs;
        let theirs = config.init::<Autodiff<NdArray>>(&Default::default());
        let record = theirs.clone().into_record();
        let ours = reloaded::<$ours>(&config).init(&Default::default()).load_record(record);
        let theirs = theirs.load_record(ours.clone().into_record());
        assert_each_close(
            &output_and_grad($shape, |x| ours.forward(x)),
            &output_and_grad($shape, |x| theirs.forward(x)),
        );
    }};
}

#[test]
fn the_layers_replace_burns() {
    let grouped = theirs::Conv1dConfig::new(4, 6, 3).with_groups(2).with_dilation(2);
    assert_replaces!(
        Conv1dConfig,
        grouped.with_padding(PaddingConfig1d::Explicit(1, 2)),
        [2, 4, 12]
    );
    let up = theirs::ConvTranspose1dConfig::new([4, 3], 4).with_stride(2).with_padding(1);
    assert_replaces!(ConvTranspose1dConfig, up.with_padding_out(1), [2, 4, 7]);
    let up = theirs::ConvTranspose2dConfig::new([4, 3], [2, 3]).with_stride([2, 3]);
    assert_replaces!(ConvTranspose2dConfig, up.with_padding([0, 1]), [2, 4, 3, 5]);
}

fn each_padding_mode_holds_what_it_says<B: ConvkitBackend>() {
    for (mode, padded) in [
        (PaddingMode::Zeros, [0.0, 0.0, 1.0, 2.0, 3.0, 0.0, 0.0]),
        (PaddingMode::Reflect, [3.0, 2.0, 1.0, 2.0, 3.0, 2.0, 1.0]),
        (PaddingMode::Replicate, [1.0, 1.0, 1.0, 2.0, 3.0, 3.0, 3.0]),
        (PaddingMode::Circular, [2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0]),
    ] {
        let unbatched = tensor::<B, 2>(vec![1.0, 2.0, 3.0], [1, 3], DType::F32);
        let options = ConvOptions::new().with_padding([2]).with_padding_mode(mode);
        let one = Tensor::ones([1; 3], &Default::default());
        assert_eq!(values(conv1d(unbatched, one, None, options)), padded, "{mode:?}");
    }
}

fn a_depthwise_layer_runs_the_row_kernels<B: ConvkitBackend>() {
    let device = Default::default();
    let config = Conv1dConfig::new(13, 13, 3).with_padding(PaddingConfig1d::Same);
    let depthwise = config.clone().with_groups(13).init::<Autodiff<B>>(&device);
    let mut dense = config.init(&device);
    let diagonal = Tensor::<Autodiff<B>, 2>::eye(13, &device).unsqueeze_dim(2);
    dense.weight = Param::from_tensor((diagonal * depthwise.weight.val()).detach());
    // The clone of a parameter that has not been read yet would draw other values.
    dense.bias = depthwise.bias.as_ref().map(|bias| Param::from_tensor(bias.val()));

    let shape = [2, 13, 47];
    let gelu = || Then::new().activate(Activation::Gelu);
    let want = output_and_grad(shape, |x| dense.forward_fused(x, gelu()));
    let plans = plans_on(&[&shape], || {
        assert_each_close(&output_and_grad(shape, |x| depthwise.forward_fused(x, gelu())), &want);
    });
    let of_depthwise = plans.into_iter().filter(|(op, _)| op.name().starts_with("Row")).collect();
    assert_own_kernels::<B>(&of_depthwise, &["Row", "RowGrad"]);
    assert_each_close(
        &output_and_grad([1, 13, 9], |x| depthwise.forward_fused(x.clone(), Then::new().add(x))),
        &output_and_grad([1, 13, 9], |x| dense.forward(x.clone()) + x),
    );
}

on_every_backend!(each_padding_mode_holds_what_it_says, a_depthwise_layer_runs_the_row_kernels);

#[test]
fn padding_that_the_input_cannot_fill_is_refused() {
    let layer = |mode| {
        let config = Conv1dConfig::new(1, 2, 1).with_padding(PaddingConfig1d::Explicit(3, 0));
        config.with_padding_mode(mode).init::<Flex>(&Default::default())
    };
    assert_eq!(
        panic_message(|| layer(PaddingMode::Reflect).forward(random([1, 1, 3]))),
        "conv1d: along width the padding is 3 before and 0 after an input of 3; \
         in the mode Reflect it must be at most 2"
    );
    assert_eq!(layer(PaddingMode::Circular).output_shape([1, 1, 3]), Ok([1, 2, 6]));
    let error = layer(PaddingMode::Circular).output_shape([1, 1, 2]).unwrap_err();
    assert_eq!(error.kind(), ShapeErrorKind::InvalidOption);
}
