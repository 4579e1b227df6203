//! Kernels and block sizes that the shape would not pick.

use convkit_cubecl::{Context, Plan, Tile, Tuning};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, ops};

use crate::device::{check_in, context};

/// Checks the outputs of `op`, and that the plan that computes them is `kernel`.
#[track_caller]
pub fn check_forced(context: &Context, kernel: &'static str, op: Op) {
    let sample = Sample::new(&mut Rng::with_seed(4), op);
    let context = context.clone().forcing(kernel);
    assert_eq!(Plan::new(&sample.op, &context).unwrap().summary().kernel, kernel);
    check_in(&context, &sample);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn every_product_kernel_computes_every_pass() {
    let shape = Shape { groups: 2, stride: [1, 2, 1], ..Shape::new(2, [4, 6], [2, 5, 6], [2; 3]) };
    for kernel in ["Halo", "Tiled"] {
        for pass in Pass::ALL {
            check_forced(&context(), kernel, ops::conv_pass(shape.geometry(), pass));
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn other_block_sizes_match_the_reference() {
    let mut tuning = Tuning { unit_planes: 3, full_cubes: 1, ..Tuning::default() };
    tuning.tiles.few_columns = Tile::new([8, 64, 4], [4, 4]);
    let context = Context { tuning, ..context() };

    let shape = Shape::new(1, [5, 11], [1, 7, 9], [1, 3, 3]);
    check_forced(&context, "Tiled", ops::conv_pass(shape.geometry(), Pass::Forward));
    for op in ops::columns(ops::columns_geometry(&shape, 2)) {
        check_forced(&context, "Gather", op);
    }
}
