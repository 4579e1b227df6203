//! The memory that plans state: within the promise, and what the device really allocates.

use std::sync::PoisonError;

use convkit_cubecl::{Context, MatrixUnits, Plan, Unsupported};
use convkit_geometry::conv::{ConvWeightGrad, Pass};
use convkit_geometry::norm::{Moments, Norm, NormByOwnMoments, NormGrad, Sets};
use convkit_geometry::sparse::Map;
use convkit_geometry::winograd::Tiling;
use convkit_geometry::{Activation, Op};
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, ops};
use cubecl::ir::FloatKind::{F16, F32, F64, TF32};
use cubecl::wgpu::WgpuRuntime;

use crate::described;
use crate::device::{MEMORY, client, context, sync, upload_inputs};

const PROMISE: usize = 64 << 20;

/// How many f32 or f64 numbers `docs/limits.md` allows `op` beyond the promise.
fn allowance(op: &Op) -> usize {
    match op {
        Op::ConvWeightGrad(ConvWeightGrad { geometry }) => {
            let Some(tiles) = geometry.winograd() else { return 0 };
            let points = Tiling::new(geometry, tiles, Pass::WeightGrad).points();
            let kernels = geometry.result_len(Pass::WeightGrad) / geometry.taps();
            kernels * (points + 3 * geometry.taps())
        }
        Op::Moments(Moments { geometry })
        | Op::Norm(Norm { geometry, .. })
        | Op::NormByOwnMoments(NormByOwnMoments { norm: Norm { geometry, .. } })
        | Op::NormGrad(NormGrad { geometry, .. })
            if matches!(geometry.sets(), Sets::Groups(_)) =>
        {
            let [batch, channels, _] = geometry.layout();
            8 * batch * channels
        }
        Op::RowGrad(row) if row.geometry.activation() != Activation::Identity => {
            op.inputs()["grad"].len()
        }
        Op::Resample(resample) => {
            let lines = resample.geometry.lines();
            18 * lines.iter().map(|line| line.input.max(line.output)).sum::<usize>()
        }
        Op::SparseMaxGrad(_) => op.inputs()["grad"].len(),
        Op::Unfold(unfold) if unfold.geometry.averaged() => unfold.geometry.volume(),
        _ => 0,
    }
}

fn huge_geometries_keep_the_promise_or_are_refused(family: Family) {
    // Each sparse geometry builds a map.
    let count = if family == Family::Sparse { 150 } else { 3000 };
    let mut rng = Rng::with_seed(1);
    let mut planned = 0;
    for op in (0..count).flat_map(|_| family.huge(&mut rng)) {
        for (kind, number_bytes) in [(F16, 4), (F32, 4), (F64, 8)] {
            match Plan::new(&op, &described::context(kind)) {
                Ok(plan) => {
                    let bytes = plan.scratch_bytes();
                    let limit = PROMISE + allowance(&op) * number_bytes;
                    assert!(bytes <= limit, "{op:?} in {kind:?} needs {bytes} bytes");
                    planned += 1;
                }
                Err(Unsupported::TooLarge { len, .. }) => assert!(len > i32::MAX as usize, "{op}"),
                Err(other) => panic!("{op}: {other}"),
            }
        }
    }
    assert!(planned > count, "only {planned} were planned");
}

/// The search for a tile must find one on each of them, whatever the layer.
#[test]
fn products_keep_the_promise_on_every_kind_of_device() {
    let with_matrices = |element, factor, [side, depth, plane]: [usize; 3]| {
        let mut context = Context { allows_tf32: true, ..described::context(element) };
        let factor = described::float(factor);
        context.device.matrix_units = Some(MatrixUnits { factor, side, depth, plane });
        context
    };
    let contexts = [
        Context { shared_bytes: 113 << 10, ..described::context(F32) },
        with_matrices(F32, TF32, [16, 8, 32]),
        with_matrices(F16, F16, [16, 16, 32]),
        with_matrices(F16, F16, [16, 16, 64]),
        with_matrices(F16, F16, [8, 8, 32]),
        with_matrices(F16, F16, [8, 8, 8]),
    ];
    let mut rng = Rng::with_seed(2);
    let mut planned = 0;
    for family in [Family::Conv, Family::Sparse].repeat(100) {
        for op in [family.huge(&mut rng), family.random(&mut rng)].concat() {
            for plan in contexts.iter().filter_map(|context| Plan::new(&op, context).ok()) {
                assert!(plan.scratch_bytes() <= PROMISE + allowance(&op) * 4, "{op:?}");
                planned += 1;
            }
        }
    }
    assert!(planned > 5000, "only {planned} were planned");
}

convkit_reference::for_every_family!(huge_geometries_keep_the_promise_or_are_refused);

/// What the device allocates for `plan` besides the operands.
///
/// CubeCL tells no peak. But in its persistent mode it frees nothing, and reuses a buffer only for
/// one of the same size, so the growth of what it has reserved is at least the peak.
fn allocated_bytes(plan: &Plan, op: &Op) -> usize {
    let client = client();
    let inputs = upload_inputs(op, &op.inputs().map(|_, spec| vec![0.5; spec.len()]));
    let run = |()| plan.run::<WgpuRuntime>(&Default::default(), inputs.clone()).unwrap();
    // This uploads any kernel map.
    drop(run(()));
    sync();
    client.memory_cleanup();

    let reserved = || client.memory_usage().unwrap().bytes_reserved as usize;
    let before = reserved();
    drop(client.memory_persistent_allocation((), run).unwrap());
    sync();
    let output_len: usize = op.outputs().values().map(|spec| spec.len()).sum();
    reserved() - before - output_len * size_of::<f32>()
}

/// Each allocates several kilobytes. Winograd's rounds must be of one size.
fn layers_with_scratch() -> Vec<Op> {
    let split = Shape::new(2, [60, 70], [1, 14, 15], [1, 3, 3]);
    let tiled = Shape::new(4, [12, 16], [1, 16, 16], [1, 3, 3]);
    let pairs: Vec<_> = (0..2000).map(|row| (row, row / 2)).collect();
    let map = Map::from_pairs(2000, 1000, &[pairs]).unwrap();
    let mut row = ops::causal(3, false);
    row.activation = Activation::Silu;
    let image = Shape::new(1, [1, 1], [1, 60, 70], [1, 3, 3]);
    [
        ops::conv(split.geometry()),
        ops::conv(tiled.geometry().with_winograd([2; 3]).unwrap()),
        vec![ops::channel_sum([400, 2000, 1])],
        ops::sparse(&map, [32, 64]),
        ops::row(ops::row_geometry(row, [2, 1024, 100], 3), ops::BOTH),
        ops::columns(ops::columns_geometry(&image, 2).with_average(true)),
        ops::norm_and_residual(Sets::Groups(16), &[64, 32, 4], Activation::Relu, ops::BOTH),
    ]
    .concat()
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_plan_allocates_what_it_states() {
    /// The runtime rounds each buffer up to the device's alignment.
    const PADDING: usize = 1024;
    let _alone = MEMORY.write().unwrap_or_else(PoisonError::into_inner);
    let mut context: Context = context();
    // Two rounds of 128 tiles.
    context.tuning.winograd_round_bytes = 128 * 16 * (12 + 16) * size_of::<f32>();
    let mut with_scratch = 0;
    for op in layers_with_scratch() {
        let plan = Plan::new(&op, &context).unwrap();
        let stated = plan.scratch_bytes() + plan.packed_bytes();
        let allocated = allocated_bytes(&plan, &op);
        let expected = stated..=stated + PADDING;
        assert!(expected.contains(&allocated), "{op} states {stated} bytes, but took {allocated}");
        with_scratch += usize::from(stated > 4 * PADDING);
    }
    assert!(with_scratch >= 15, "only {with_scratch} plans had any to measure");
}
