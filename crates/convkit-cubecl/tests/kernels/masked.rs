//! Sparse convolutions as masked products, and their weights' gradients.

use convkit_cubecl::Context;
use convkit_geometry::conv::Pass;
use convkit_geometry::sparse::Map;
use convkit_reference::ops::sparse_pass;
use convkit_reference::{Rng, Sample};
use cubecl::ir::FloatKind::F32;

use crate::described;
use crate::device::{check_in, context};
use crate::products::{as_on_cuda, check_picked, plan};

/// Each tap is rarer than the one before, and joins no row twice. The last rows have no pairs.
fn cloud(taps: usize) -> Map {
    let mut rng = Rng::with_seed(1);
    let pairs = |tap: usize| {
        let rows = (0..230).filter(|_| rng.usize(..=tap) == 0);
        rows.map(|row| ((7 * row + tap) % 311, row)).collect::<Vec<_>>()
    };
    Map::from_pairs(311, 330, &(0..taps).map(pairs).collect::<Vec<_>>()).unwrap()
}

/// With every sum in one cube, as for a large cloud.
fn unsplit(mut context: Context) -> Context {
    context.tuning.full_cubes = 1;
    context
}

#[track_caller]
fn check_passes(context: &Context, channels: [usize; 2], kernels: [&str; 3]) {
    for (pass, kernel) in Pass::ALL.into_iter().zip(kernels) {
        check_picked(context, kernel, sparse_pass(&cloud(27), channels, pass));
    }
}

const IN_REGISTERS: [&str; 3] = ["Masked", "Masked", "Pairs"];

#[test]
#[ignore = "needs a GPU adapter"]
fn layers_match_the_reference_split_or_not() {
    for channels in [[32, 16], [19, 150]] {
        assert!(
            plan(&sparse_pass(&cloud(27), channels, Pass::Forward), &context()).scratch_bytes() > 0
        );
        check_passes(&context(), channels, IN_REGISTERS);
        check_passes(&unsplit(context()), channels, IN_REGISTERS);
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_shaders_of_cuda_match_the_reference() {
    let op = sparse_pass(&cloud(32), [16, 16], Pass::Forward);
    check_picked(&unsplit(as_on_cuda()), "Masked", op);
}

#[cfg(feature = "vulkan")]
#[test]
#[ignore = "needs a GPU adapter with cooperative matrices"]
fn half_layers_match_the_reference_on_matrix_units() {
    let context = crate::device::context_for(cubecl::ir::FloatKind::F16);
    let kernels = ["MaskedMatrices", "MaskedMatrices", "PairsMatrices"];
    check_passes(&context, [19, 40], kernels);
    check_passes(&unsplit(context), [19, 40], kernels);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_sum_longer_than_one_cube_takes_is_accurate() {
    let map = Map::from_pairs(1, 1, &[[(0, 0)]; 32]).unwrap();
    let op = sparse_pass(&map, [1024, 16], Pass::Forward);
    let context = unsplit(context()).forcing("Masked");
    assert!(plan(&op, &context).scratch_bytes() > 0, "it must be split");
    check_in(&context, &Sample::constant(op, 0.1));
}

#[test]
fn what_no_table_holds_or_no_tile_fills_is_listed() {
    let kernel = |map: &Map, channels| {
        plan(&sparse_pass(map, channels, Pass::Forward), &described::context(F32)).summary().kernel
    };
    let twice = Map::from_pairs(2, 1, &[[(0, 0), (1, 0)]]).unwrap();
    assert_eq!(kernel(&cloud(32), [16, 16]), "Masked");
    assert_eq!(kernel(&cloud(33), [16, 16]), "GatherProduct");
    assert_eq!(kernel(&cloud(32), [15, 16]), "GatherProduct");
    assert_eq!(kernel(&twice, [16, 16]), "GatherProduct");
}
