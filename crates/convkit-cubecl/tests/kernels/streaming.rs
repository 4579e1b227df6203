//! Norms, pools, resizes and columns, where their grids have edges: vectors that hold several
//! cells, jobs with fewer planes than the rest, and teams.

use convkit_cubecl::Context;
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Wanted;
use convkit_geometry::{Activation, Op};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, ops};
use cubecl::ir::FloatKind::{self, F16, F32};

use crate::device::{check_in, context, context_for, run_in};

/// Plans small tensors as it would large ones, with many steps and planes for each unit.
fn tiny_gpu(kind: FloatKind) -> Context {
    let mut context = context_for(kind);
    context.tuning.full_cubes = 1;
    context
}

fn check(kernel: &'static str, ops: &[Op]) {
    let mut rng = Rng::with_seed(7);
    for op in ops {
        let sample = Sample::new(&mut rng, op.clone());
        check_in(&context().forcing(kernel), &sample);
        check_in(&tiny_gpu(F32).forcing(kernel), &sample);
        check_in(&tiny_gpu(F16).forcing(kernel), &Sample::coarse(&mut rng, op.clone()));
    }
}

fn norm(sets: Sets, shape: &[usize]) -> Vec<Op> {
    ops::norm_and_residual(sets, shape, Activation::Relu, ops::BOTH)
}

#[test]
#[ignore = "needs a GPU adapter"]
fn norms_whose_vectors_hold_several_cells_match_the_reference() {
    for shape in [[90, 36, 1], [70, 20, 2], [2, 600, 3], [9, 20, 49], [2, 4, 2501]] {
        for sets in [Sets::Channels, Sets::Groups(2)] {
            check("Cells", &norm(sets, &shape));
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn norms_within_a_position_match_the_reference_for_teams_of_any_size() {
    for shape in [[300, 16], [9, 200]] {
        check("TeamPerSet", &norm(Sets::Groups(2), &shape));
    }
    for shape in [[2, 12, 301], [5, 200, 3], [7, 200, 1]] {
        check("TeamPerSet", &norm(Sets::Positions, &shape));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_gradients_of_gamma_and_beta_alone_match_the_reference() {
    let wanted = Wanted { input: false, parameters: true };
    check("Cells", &ops::norm(Sets::Channels, &[90, 36, 1], Activation::Relu, wanted));
}

/// Its vector holds values of the next channel too, which only a mask keeps apart from it.
#[test]
#[ignore = "needs a GPU adapter"]
fn a_nan_at_the_end_of_a_channel_stays_in_that_channel() {
    let shape @ [_, channels, positions] = [3, 4, 5];
    let channel_sum = ops::channel_sum(shape);
    for op in norm(Sets::Channels, &shape).into_iter().chain([channel_sum]) {
        let Sample { op, mut inputs, .. } = Sample::new(&mut Rng::with_seed(1), op);
        inputs["input"][positions - 1] = f64::NAN;
        let outputs = run_in(&context(), &op, &inputs);
        assert!(outputs.values().flatten().any(|value| value.is_nan()), "{op}");
        for (name, values) in outputs {
            let channel_len = if values.len() == channels { 1 } else { positions };
            let mut others =
                values.chunks(channel_len).enumerate().filter(|(at, _)| at % channels > 0);
            assert!(
                others.all(|(_, values)| values.iter().all(|value| value.is_finite())),
                "{name} of {op}"
            );
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_last_job_with_fewer_planes_matches_the_reference() {
    let shape = Shape { stride: [1, 2, 2], ..Shape::new(1, [7, 7], [1, 27, 29], [1, 3, 3]) };
    check("Gather", &ops::pool(ops::pool_geometry(&shape, 2, false)));
    check("Gather", &ops::avg_pool(&shape, 2, false, true));
    check("Gather", &ops::columns(ops::columns_geometry(&shape, 2).with_average(true)));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn an_unfold_of_several_runs_of_taps_matches_the_reference() {
    let shape = Shape { stride: [1, 1, 5], ..Shape::new(2, [3, 3], [1, 4, 90], [1, 2, 37]) };
    check("Gather", &ops::columns(ops::columns_geometry(&shape, 2)));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn averages_that_teams_share_match_the_reference() {
    check("Gather", &ops::adaptive_pool(&[3, 45, 7, 7], &[1, 1]));
    check("Gather", &ops::adaptive_pool(&[1, 5, 41, 9, 7], &[2, 1, 3]));
}
