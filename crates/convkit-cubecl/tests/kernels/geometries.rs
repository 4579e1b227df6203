//! Random and large geometries, and those at the device's limits.

use std::sync::PoisonError;

use convkit_cubecl::{Plan, ShortBuffer};
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::Map;
use convkit_reference::ops;
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, Sample, setting};
use cubecl::wgpu::WgpuRuntime;

use crate::device::{MEMORY, bits, check_in, context, run, upload_inputs};

fn check(sample: &Sample) {
    check_in(&context(), sample);
}

fn check_all(ops: Vec<Op>) {
    ops.into_iter().for_each(|op| check(&Sample::new(&mut Rng::with_seed(5), op)));
}

fn random_geometries_match_the_reference(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    // Nearly every geometry of these families compiles several shaders.
    let usual = match family {
        Family::Conv | Family::Winograd | Family::Fused => 30,
        Family::Norm | Family::Row | Family::Sparse => 50,
        _ => 120,
    };
    for _ in 0..setting("CONVKIT_GEOMETRIES", usual) {
        family.random(&mut rng).into_iter().for_each(|op| check(&Sample::new(&mut rng, op)));
    }
}

fn large_geometries_match_the_reference(family: Family) {
    // Each choice of tiles is a shader of its own, and the random geometries try them all.
    let every = if family == Family::Winograd { 7 } else { 1 };
    family.large(&mut Rng::with_seed(2)).step_by(every).for_each(|sample| check(&sample));
}

fn a_second_run_gives_the_same_bits(family: Family) {
    // The first of the random geometries, whose shaders that test compiles anyway.
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..4 {
        for op in family.random(&mut rng) {
            let Sample { op, inputs, .. } = Sample::new(&mut rng, op);
            let outputs = || run(&op, &inputs).map(|_, values| bits(&values));
            assert_eq!(outputs(), outputs(), "{op}");
        }
    }
}

fn entries_past_the_end_of_an_input_play_no_part(family: Family) {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..2 {
        for op in family.random(&mut rng) {
            let sample = Sample::new(&mut rng, op);
            let inputs = sample.inputs.map(|_, values| [values, vec![f64::NAN; 9]].concat());
            check(&Sample { inputs, ..sample });
        }
    }
}

convkit_reference::for_every_family!(
    #[ignore = "needs a GPU adapter"]
    random_geometries_match_the_reference,
    #[ignore = "needs a GPU adapter"]
    large_geometries_match_the_reference,
    #[ignore = "needs a GPU adapter"]
    a_second_run_gives_the_same_bits,
    #[ignore = "needs a GPU adapter"]
    entries_past_the_end_of_an_input_play_no_part,
);

#[test]
#[ignore = "needs a GPU adapter"]
fn winograd_in_several_rounds_matches_the_reference() {
    // Rounds of 34, 34 and 32 tiles.
    let geometry = Shape::new(100, [3, 5], [1; 3], [3; 3]).geometry();
    let tile_bytes = 216 * (3 + 5) * size_of::<f32>();
    let mut context = context();
    context.tuning.winograd_round_bytes = 40 * tile_bytes;
    for op in Pass::ALL.map(|pass| ops::conv_pass(geometry.with_winograd([4; 3]).unwrap(), pass)) {
        assert!(Plan::new(&op, &context).unwrap().scratch_bytes() < 50 * tile_bytes);
        check_in(&context, &Sample::new(&mut Rng::with_seed(5), op));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn more_cubes_than_one_grid_axis_holds_match_the_reference() {
    let channels = 66_001;
    let shape = Shape { groups: channels, ..Shape::new(1, [channels; 2], [1, 1, 3], [1, 1, 2]) };
    check_all(ops::conv(shape.geometry()));
    check_all(ops::row(ops::row_geometry(ops::causal(2, true), [1, channels, 3], 2), ops::BOTH));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_sparse_convolution_of_no_pairs_gives_its_bias() {
    let map = Map::grouping(0, vec![0; 4], Vec::new());
    let sample = Sample::constant(ops::sparse_pass(&map, [2, 5], Pass::Forward), 0.5);
    assert_eq!(bits(&run(&sample.op, &sample.inputs)["output"]), bits(&[0.5; 15]));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_buffer_that_is_too_short_is_refused() {
    let _shared = MEMORY.read().unwrap_or_else(PoisonError::into_inner);
    let op = ops::conv_pass(Shape::new(1, [1, 1], [8; 3], [1; 3]).geometry(), Pass::Forward);
    let inputs = upload_inputs(&op, &op.inputs().map(|_, _| vec![0.0; 4]));
    let outputs =
        Plan::new(&op, &context()).unwrap().run::<WgpuRuntime>(&Default::default(), inputs);
    assert_eq!(outputs.err(), Some(ShortBuffer { name: "input", len: 512, bytes: 16 }));
}
