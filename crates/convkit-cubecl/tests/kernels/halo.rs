//! Dense layers of the sizes that networks have, which fill whole tiles and take several stages.

use convkit_cubecl::{Context, MatrixUnits};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, compute, ops};
use cubecl::ir::FloatKind::{F16, F32, TF32};

use crate::described::{self, float};
use crate::device::{context, run};
use crate::products::{as_on_cuda, check_picked, plan};

fn passes(shape: Shape) -> [Op; 3] {
    Pass::ALL.map(|pass| ops::conv_pass(shape.geometry(), pass))
}

fn layers() -> [Shape; 3] {
    [
        Shape::new(2, [36, 70], [3, 9, 21], [3; 3]),
        Shape { stride: [1, 2, 2], groups: 2, ..Shape::new(3, [48, 64], [1, 11, 18], [1, 4, 4]) },
        Shape::new(2, [128, 40], [1, 7, 29], [1; 3]),
    ]
}

#[test]
#[ignore = "needs a GPU adapter"]
fn layers_match_the_reference() {
    for op in layers().into_iter().flat_map(passes) {
        check_picked(&context(), "Halo", op);
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_shaders_of_cuda_match_the_reference() {
    // One cube takes each whole sum, which is several runs long.
    let mut context = as_on_cuda();
    context.tuning.full_cubes = 1;
    let [forward, ..] = passes(Shape::new(2, [200, 3], [1, 1, 300], [1, 1, 3]));
    let [_, input_grad, _] = passes(Shape::new(2, [3, 200], [1, 1, 300], [1, 1, 3]));
    let [.., weight_grad] = passes(Shape::new(2, [1, 2], [1, 1, 20_000], [1, 1, 3]));
    for op in [forward, input_grad, weight_grad] {
        check_picked(&context, "Halo", op);
    }
}

#[cfg(feature = "vulkan")]
#[test]
#[ignore = "needs a GPU adapter with cooperative matrices"]
fn half_layers_match_the_reference_on_matrix_units() {
    for op in layers().into_iter().flat_map(passes) {
        check_picked(&crate::device::context_for(F16), "HaloMatrices", op);
    }
}

#[test]
fn f32_reaches_matrix_units_only_where_tf32_is_allowed() {
    let kernels = |element, factor, allows_tf32| {
        let mut context = Context { allows_tf32, ..described::context(element) };
        let units = MatrixUnits { factor: float(factor), side: 16, depth: 8, plane: 32 };
        context.device.matrix_units = Some(units);
        passes(layers()[0]).map(|op| plan(&op, &context).summary().kernel)
    };
    assert_eq!(kernels(F32, TF32, false), ["Halo"; 3]);
    assert_eq!(kernels(F32, TF32, true), ["HaloMatrices"; 3]);
    assert_eq!(kernels(F16, F16, false), ["HaloMatrices"; 3]);
}

#[test]
fn sums_too_long_for_a_cube_and_too_many_to_split_are_tiled() {
    let [forward, ..] = passes(Shape::new(1, [20_000, 8192], [1, 1, 4096], [1; 3]));
    assert_eq!(plan(&forward, &described::context(F32)).summary().kernel, "Tiled");
}

/// A box reaches past the image's edge, and a tile past the last channel. Zeros fill both.
#[test]
#[ignore = "needs a GPU adapter"]
fn an_infinity_reaches_only_the_sums_that_it_is_a_term_of() {
    // No window reads the last row or column.
    let shape = Shape::new(1, [5, 6], [1, 8, 10], [1, 3, 3]);
    let shape = Shape { stride: [1, 2, 2], padding: [(0, 0); 3], ..shape };
    for op in passes(shape) {
        let mut sample = Sample::new(&mut Rng::with_seed(1), ops::with_bias(op.clone(), false));
        sample.inputs["input"][22] = f64::INFINITY;
        *sample.inputs["input"].last_mut().unwrap() = f64::INFINITY;
        let finite = |values: &[f64]| values.iter().map(|x| x.is_finite()).collect::<Vec<_>>();
        let expected = compute(&sample.op, &sample.inputs);
        assert_eq!(
            finite(&run(&sample.op, &sample.inputs)["output"]),
            finite(&expected["output"]),
            "{op}"
        );
    }
}
