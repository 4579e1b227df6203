//! The bias, residual and activation, in the last kernel of every path.

use convkit_cubecl::{Context, Plan};
use convkit_geometry::conv::{Conv, ConvGeometry, Epilogue};
use convkit_geometry::{Activation, Op};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample};
use cubecl::ir::FloatKind::F32;

use crate::described;
use crate::device::{bits, context, run};
use crate::forced::check_forced;

fn fused(geometry: ConvGeometry, transposed: bool, activation: Activation) -> Op {
    let epilogue =
        Epilogue { bias: true, norm: None, residual: true, activation, keeps_argument: true };
    Conv { geometry, transposed, epilogue }.into()
}

fn scratch_bytes(op: &Op, context: &Context) -> usize {
    Plan::new(op, context).unwrap().scratch_bytes()
}

fn strided() -> ConvGeometry {
    let shape = Shape::new(2, [4, 6], [1, 7, 5], [1, 3, 2]);
    Shape { groups: 2, stride: [1, 2, 3], ..shape }.geometry()
}

/// So deep a sum for so few results that it is split, in either direction.
fn deep() -> ConvGeometry {
    Shape::new(2, [60, 70], [1, 2, 3], [1, 3, 3]).geometry()
}

fn tiled() -> ConvGeometry {
    Shape::new(3, [3, 4], [1, 5, 7], [1, 3, 3]).geometry().with_winograd([2; 3]).unwrap()
}

#[test]
fn it_needs_no_memory() {
    let context = described::context(F32);
    for geometry in [strided(), deep(), tiled()] {
        let plain = scratch_bytes(&Conv::plain(geometry, false).into(), &context);
        assert_eq!(scratch_bytes(&fused(geometry, false, Activation::Silu), &context), plain);
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn every_product_kernel_applies_it() {
    for kernel in ["Halo", "Tiled"] {
        for transposed in [false, true] {
            let op = fused(strided(), transposed, Activation::LeakyRelu(0.25));
            assert_eq!(scratch_bytes(&op, &context().forcing(kernel)), 0, "it must not be split");
            check_forced(&context(), kernel, op);
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn split_k_applies_it_to_the_whole_sum() {
    for (transposed, activation) in [(false, Activation::Relu), (true, Activation::Silu)] {
        let op = fused(deep(), transposed, activation);
        for kernel in ["Halo", "Tiled"] {
            assert!(scratch_bytes(&op, &context().forcing(kernel)) > 0, "it must be split");
            check_forced(&context(), kernel, op.clone());
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn winograd_applies_it_in_every_round() {
    let mut context = context();
    context.tuning.winograd_round_bytes = 5000;
    for transposed in [false, true] {
        check_forced(&context, "Winograd", fused(tiled(), transposed, Activation::Relu));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_argument_has_the_bits_of_separate_steps() {
    let sample = Sample::new(&mut Rng::with_seed(1), fused(deep(), false, Activation::Relu));
    let epilogue = Epilogue { bias: sample.inputs.get("bias").is_some(), ..Epilogue::default() };
    let unfused = Conv { geometry: deep(), transposed: false, epilogue }.into();
    let sums = run(&unfused, &sample.inputs);
    let pairs = sums["output"].iter().zip(&sample.inputs["residual"]);
    let argument: Vec<f64> = pairs.map(|(&sum, &add)| (sum as f32 + add as f32).into()).collect();
    let output: Vec<f64> = argument.iter().map(|value| value.max(0.0)).collect();

    let outputs = run(&sample.op, &sample.inputs);
    assert_eq!(bits(&outputs["argument"]), bits(&argument));
    assert_eq!(bits(&outputs["output"]), bits(&output));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_relu_passes_on_a_nan_in_the_residual() {
    let mut sample = Sample::new(&mut Rng::with_seed(1), fused(deep(), false, Activation::Relu));
    sample.inputs["residual"][7] = f64::NAN;
    for (at, value) in run(&sample.op, &sample.inputs)["output"].iter().enumerate() {
        assert_eq!(value.is_nan(), at == 7, "{value} at {at}");
    }
}
