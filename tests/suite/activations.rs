//! Activations alone, and the gated linear unit.

use burn::backend::{Autodiff, Flex};
use burn::nn::activation as theirs;
use burn::tensor::DType;
use burn_convkit::ops::{activate, glu};
use burn_convkit::{Activation, ConvkitBackend, generic, nn as ours};

use crate::plans::{assert_own_kernels, plans_on};
use crate::support::*;

/// Checks the kernels and the generic path.
#[track_caller]
fn assert_activates<B: ConvkitBackend>(
    activation: Activation,
    arguments: &[f64],
    results: &[f64],
    slopes: &[f64],
) {
    for function in [activate::<Autodiff<B>, 1>, generic::activate] {
        let input = tensor(arguments.into(), [arguments.len()], DType::F32).require_grad();
        let output = function(input.clone(), activation);
        let grad = input.grad(&output.clone().sum().backward()).unwrap();
        assert_each_close(&[values(output), values(grad)], &[results.into(), slopes.into()]);
    }
}

fn kinks_have_pytorchs_slopes<B: ConvkitBackend>() {
    assert_activates::<B>(Activation::Relu6, &[0.0, 1.0, 6.0], &[0.0, 1.0, 6.0], &[0.0, 1.0, 0.0]);
    assert_activates::<B>(Activation::HardSwish, &[0.0, 4.0], &[0.0, 4.0], &[0.5, 1.0]);
}

fn huge_arguments_saturate<B: ConvkitBackend>() {
    let huge = [-1e15, 0.0, 1e15];
    assert_activates::<B>(Activation::Tanh, &huge, &[-1.0, 0.0, 1.0], &[0.0, 1.0, 0.0]);
    assert_activates::<B>(Activation::Sigmoid, &huge, &[0.0, 0.5, 1.0], &[0.0, 0.25, 0.0]);
    assert_activates::<B>(Activation::Gelu, &huge[..2], &[0.0; 2], &[0.0, 0.5]);
    assert_activates::<B>(Activation::Gelu, &huge[1..], &huge[1..], &[0.5, 1.0]);
}

fn nan_stays_nan<B: ConvkitBackend>() {
    use Activation::{Gelu, HardSwish, Relu, Relu6, Sigmoid, Silu, Tanh};
    for activation in [Relu, Relu6, Gelu, HardSwish, Sigmoid, Silu, Tanh] {
        let output =
            values(activate(tensor::<B, 1>(vec![f64::NAN; 35], [35], DType::F32), activation));
        assert!(output.iter().all(|value| value.is_nan()), "{activation:?}: {output:?}");
    }
}

fn each_is_one_kernel_each_way<B: ConvkitBackend>() {
    let shape = [3, 14, 59];
    let plans = plans_on(&[&shape], || {
        output_and_grad::<B, _>(shape, |x| ours::Gelu::new().forward(x));
        output_and_grad::<B, _>(shape, |x| ours::GLU::new(1).forward(x));
    });
    assert_own_kernels::<B>(&plans, &["Activate", "ActivationGrad", "Glu", "GluGrad"]);
}

on_every_backend!(
    kinks_have_pytorchs_slopes,
    huge_arguments_saturate,
    nan_stays_nan,
    each_is_one_kernel_each_way,
);

#[test]
fn the_layers_replace_burns() {
    macro_rules! assert_same {
        ($($layer:ident::new($($argument:expr)?) $(.$call:ident())?),+) => {$({
            let ours = ours::$layer::new($($argument)?)$(.$call())?;
            let theirs = theirs::$layer::new($($argument)?)$(.$call())?;
            assert_each_close(
                &output_and_grad::<Flex, _>([2, 6, 19], |x| ours.forward(x * 5.0)),
                &output_and_grad::<Flex, _>([2, 6, 19], |x| theirs.forward(x * 5.0)),
            );
        })+};
    }
    assert_same!(
        Relu::new(),
        Gelu::new(),
        HardSwish::new(),
        Sigmoid::new(),
        Tanh::new(),
        GLU::new(1),
        LeakyReluConfig::new().init()
    );
}

#[test]
fn a_gate_needs_an_even_axis() {
    let refusal = |axis| panic_message(|| glu(random::<Flex, 2>([4, 3]), axis));
    assert_eq!(
        refusal(1),
        "glu: axis 1 of the input [4, 3] is 3 long; it must be even, to be cut in half"
    );
    assert_eq!(refusal(2), "glu: the input [4, 3] has no axis 2; the axis must be below 2");
}
