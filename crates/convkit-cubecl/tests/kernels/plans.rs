//! Which kernel a shape gets, and what is refused. None of this needs an adapter.

use convkit_cubecl::{CHOICES, Context, Plan, Tile, Unsupported};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, ops};
use cubecl::ir::FloatKind::{F16, F32};

use crate::described::{context, float};

fn kernel(op: &Op, context: &Context) -> Result<&'static str, Unsupported> {
    Plan::new(op, context).map(|plan| plan.summary().kernel)
}

fn layer(channels: [usize; 2]) -> Shape {
    Shape::new(2, channels, [1, 9, 9], [1, 3, 3])
}

fn forward(shape: Shape) -> Op {
    ops::conv_pass(shape.geometry(), Pass::Forward)
}

#[test]
fn the_shape_picks_a_convolution_s_kernel() {
    let kernels = |geometry| {
        Pass::ALL.map(|pass| kernel(&ops::conv_pass(geometry, pass), &context(F32)).unwrap())
    };
    let dense = layer([8, 8]).geometry();
    assert_eq!(kernels(dense), ["Halo"; 3]);
    assert_eq!(kernels((CHOICES.fastest_conv)(&dense)), ["Halo"; 3]);
    assert_eq!(kernels(dense.with_winograd([2; 3]).unwrap()), ["Winograd"; 3]);
    assert_eq!(kernels(layer([3, 8]).geometry()), ["Halo"; 3]);
    let depthwise = Shape { groups: 8, ..layer([8, 8]) }.geometry();
    assert_eq!(kernels(depthwise), ["Slide"; 3]);
}

#[test]
#[should_panic(expected = "every unit must load as much")]
fn a_tile_that_its_units_cannot_load_is_refused() {
    Tile::new([32, 32, 24], [4, 4]);
}

#[test]
fn every_plan_can_be_forced_by_its_name_and_by_no_other() {
    let mut rng = Rng::with_seed(1);
    let mut planned = Vec::new();
    for family in Family::ALL.repeat(100) {
        for op in family.random(&mut rng) {
            let summary = Plan::new(&op, &context(F32)).unwrap().summary();
            assert_eq!(summary.processor, "CubeCL");
            assert_eq!(summary.kernel == "Zeros", op.gives_zeros(), "{op}");
            assert_eq!(kernel(&op, &context(F32).forcing(summary.kernel)), Ok(summary.kernel));
            if !op.gives_zeros() {
                let refusal = Unsupported::Forced { kernel: "Unknown", operator: op.name() };
                assert_eq!(kernel(&op, &context(F32).forcing("Unknown")), Err(refusal));
                planned.push(op.name());
            }
        }
    }
    for name in Op::NAMES {
        assert!(planned.contains(name), "no family has a {name}");
    }
}

#[test]
fn a_forced_kernel_that_does_not_suit_the_shape_is_refused() {
    let direct = layer([8, 8]).geometry();
    let tiled = direct.with_winograd([2; 3]).unwrap();
    for (geometry, forced) in [(direct, "HaloMatrices"), (direct, "Winograd"), (tiled, "Tiled")] {
        let op = ops::conv_pass(geometry, Pass::Forward);
        let refusal = Unsupported::Forced { kernel: forced, operator: "Conv" };
        assert_eq!(kernel(&op, &context(F32).forcing(forced)), Err(refusal));
    }
}

#[test]
fn a_type_that_the_device_lacks_is_refused() {
    let mut context = context(F16);
    context.device.has_element = false;
    assert_eq!(kernel(&forward(layer([8, 8])), &context), Err(Unsupported::Type(float(F16))));
}

#[test]
fn a_tensor_past_the_index_range_is_refused() {
    let op = forward(Shape::new(1, [1, 1], [2048; 3], [1; 3]));
    let refusal = Unsupported::TooLarge { len: 1 << 33, limit: i32::MAX as usize };
    assert_eq!(kernel(&op, &context(F32)), Err(refusal));
}

#[test]
fn any_buffer_past_the_device_s_limit_is_refused() {
    let mut context = context(F16);
    context.device.buffer_bytes = 4000;
    let refusal = Unsupported::TooLarge { len: 2 * 16 * 81, limit: 2000 };
    assert_eq!(kernel(&forward(layer([8, 16])), &context), Err(refusal));

    // The tensors fit, but not the transformed weight, which is in f32.
    let direct = layer([8, 8]).geometry();
    assert_eq!(kernel(&ops::conv_pass(direct, Pass::Forward), &context), Ok("Halo"));
    let tiled = ops::conv_pass(direct.with_winograd([2; 3]).unwrap(), Pass::Forward);
    let refusal = Unsupported::TooLarge { len: 16 * 8 * 8, limit: 1000 };
    assert_eq!(kernel(&tiled, &context), Err(refusal));
}
