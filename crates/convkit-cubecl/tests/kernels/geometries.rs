//! Random and large geometries, and those at the device's limits.

use convkit_cubecl::GpuError;
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_reference::ops::{self, Family};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, setting};

use crate::device::{gpu, run, upload};

fn check(sample: &Sample) {
    sample.assert_results(&run(&sample.op, &sample.operands), sample.f32_tolerance(), "wgpu");
}

fn check_all(ops: Vec<Op>) {
    ops.into_iter().for_each(|op| check(&Sample::new(&mut Rng::with_seed(5), op)));
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", if family == Family::Winograd { 30 } else { 120 }) {
        family.random(&mut rng).into_iter().for_each(|op| check(&Sample::new(&mut rng, op)));
    }
}

fn large_geometries_match_the_reference(family: Family) {
    // Each choice of tiles is a shader of its own, and the random geometries try them all.
    let every = if family == Family::Winograd { 7 } else { 1 };
    family.large(&mut Rng::with_seed(2)).step_by(every).for_each(|sample| check(&sample));
}

convkit_reference::for_every_family!(
    random_geometries_match_the_reference,
    large_geometries_match_the_reference
);

#[test]
fn winograd_in_several_rounds_matches_the_reference() {
    let geometry = Shape::new(9000, [3, 5], [1; 3], [3; 3]).geometry();
    check_all(ops::conv(geometry.with_winograd([4; 3]).unwrap()));
}

#[test]
fn more_cubes_than_one_grid_axis_holds_match_the_reference() {
    let channels = 66_001;
    let shape = Shape { groups: channels, ..Shape::new(1, [channels; 2], [1, 1, 3], [1, 1, 2]) };
    check_all(ops::conv(shape.geometry()));
    check_all(ops::row(ops::row_geometry(ops::causal(2, true), [1, channels, 3], 2), ops::BOTH));
}

#[test]
fn buffers_that_are_too_short_or_too_large_are_refused() {
    let small = upload(&[0.0; 4]);
    let refusal = |size| {
        let op = Op::Conv(Shape::new(1, [1, 1], size, [1; 3]).geometry(), Pass::Forward);
        gpu().run(&op, &[small.clone(), small.clone()])
    };
    assert!(matches!(refusal([8; 3]), Err(GpuError::ShortBuffer { len: 512, .. })));
    assert!(matches!(refusal([2048; 3]), Err(GpuError::TooLarge { .. })));
}
