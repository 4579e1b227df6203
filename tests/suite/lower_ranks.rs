//! `conv1d`, `conv_transpose1d` and `conv_transpose2d` replace Burn's functions of those names.

use burn::backend::{Autodiff, Flex, NdArray};
use burn::prelude::*;
use burn::tensor::module as burns;
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::backward_from;

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;
type Function<B, const D: usize> =
    fn(Tracked<B, D>, Tracked<B, D>, Option<Tracked<B, 1>>) -> Tracked<B, D>;

/// Of a layer with six output channels: the output, and each of the three gradients.
fn results<B: Backend, const D: usize>(
    shapes: [[usize; D]; 2],
    function: Function<B, D>,
) -> [Vec<f64>; 4] {
    let [input, weight] = shapes.map(|shape| random(shape).require_grad());
    let bias = random([6]).require_grad();
    let output = function(input.clone(), weight.clone(), Some(bias.clone()));
    let grads = backward_from(output.clone(), random(output.dims()));
    [
        values(output.inner()),
        values(input.grad(&grads).unwrap()),
        values(weight.grad(&grads).unwrap()),
        values(bias.grad(&grads).unwrap()),
    ]
}

/// No other test may use these `shapes` of an input and a weight.
#[track_caller]
fn assert_replaces<B: Backend, const D: usize>(
    shapes: [[usize; D]; 2],
    ours: Function<B, D>,
    theirs: Function<NdArray, D>,
) {
    let want = results(shapes, theirs);
    let plans = plans_on(&[&shapes[0], &shapes[1]], || {
        let got = results(shapes, ours);
        got.iter().zip(&want).for_each(|(got, want)| assert_close(got, want, 1e-5));
    });
    assert_own_kernels::<B>(&plans, &["Conv", "Conv", "ConvWeightGrad"]);
}

fn conv1d_replaces_burns<B: ConvkitBackend>() {
    fn options() -> ConvOptions<1> {
        ConvOptions::new([2], [3], [2], 2)
    }
    assert_replaces::<B, 3>(
        [[2, 4, 41], [6, 2, 3]],
        |x, w, b| ops::conv1d(x, w, b, options()),
        |x, w, b| burns::conv1d(x, w, b, options()),
    );
}

fn conv_transpose1d_replaces_burns<B: ConvkitBackend>() {
    fn options() -> ConvTransposeOptions<1> {
        ConvTransposeOptions::new([3], [1], [2], [2], 2)
    }
    assert_replaces::<B, 3>(
        [[2, 4, 13], [4, 3, 5]],
        |x, w, b| ops::conv_transpose1d(x, w, b, options()),
        |x, w, b| burns::conv_transpose1d(x, w, b, options()),
    );
}

fn conv_transpose2d_replaces_burns<B: ConvkitBackend>() {
    fn options() -> ConvTransposeOptions<2> {
        ConvTransposeOptions::new([2, 3], [1, 0], [1, 2], [1, 2], 2)
    }
    assert_replaces::<B, 4>(
        [[2, 4, 5, 13], [4, 3, 3, 2]],
        |x, w, b| ops::conv_transpose2d(x, w, b, options()),
        |x, w, b| burns::conv_transpose2d(x, w, b, options()),
    );
}

on_every_backend!(
    conv1d_replaces_burns,
    conv_transpose1d_replaces_burns,
    conv_transpose2d_replaces_burns,
);

#[test]
fn an_unbatched_line_with_uneven_padding() {
    let line = || Tensor::<Flex, 2>::from_floats([[1.0, 2.0, 3.0]], &Default::default());
    let weight = || Tensor::from_floats([[[10.0, 1.0]]], &Default::default());

    let causal = ops::ConvOptions::new().with_padding([(1, 0)]);
    assert_eq!(values(ops::conv1d(line(), weight(), None, causal)), [1.0, 12.0, 23.0]);
    let cropped = ops::ConvTransposeOptions::new().with_stride([2]).with_padding([(0, 1)]);
    let spread = ops::conv_transpose1d(line(), weight(), None, cropped);
    assert_eq!(spread.dims(), [1, 5]);
    assert_eq!(values(spread), [10.0, 1.0, 20.0, 2.0, 30.0]);
}

#[test]
fn each_names_itself_in_an_error() {
    let line = || random::<Flex, 3>([1, 3, 5]);
    let image = || random::<Flex, 4>([1, 3, 5, 5]);
    let plain = ops::ConvOptions::new();
    let messages = [
        ("conv1d", panic_message(|| ops::conv1d(line(), random([2; 3]), None, plain))),
        (
            "conv_transpose1d",
            panic_message(|| {
                ops::conv_transpose1d(
                    line(),
                    random([2; 3]),
                    None,
                    ops::ConvTransposeOptions::new(),
                )
            }),
        ),
        (
            "conv_transpose2d",
            panic_message(|| {
                ops::conv_transpose2d(
                    image(),
                    random([2; 4]),
                    None,
                    ops::ConvTransposeOptions::new(),
                )
            }),
        ),
    ];
    for (operator, message) in messages {
        assert!(message.starts_with(&format!("{operator}: the input [1, 3, 5")), "{message}");
        assert!(message.ends_with("takes 2"), "{message}");
    }
}
