//! Every sum that grows with the input, on equal terms: their rounding errors never cancel.
//!
//! Run with `--nocapture` to see each error.

use convkit_cubecl::Plan;
use convkit_geometry::columns::Fold;
use convkit_geometry::conv::Pass;
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Wanted;
use convkit_geometry::row::{Row, RowGrad, RowRequest};
use convkit_geometry::sparse::{Map, PoolGeometry, Scale, SparseMaxGrad, SparseSum};
use convkit_geometry::{Activation, Op};
use convkit_reference::ops::{self, sparse_pass};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, compute, relative_error};

use crate::device::{Values, check_in, context, repeated, run, run_in};

const TOLERANCE: f64 = 1e-5;

/// The largest error of any output.
fn error_of(op: &Op, inputs: &Values, expected: &Values) -> f64 {
    let outputs = run(op, inputs);
    let errors = expected.iter().map(|(name, want)| relative_error(&outputs[name], want));
    let error = errors.fold(0.0, f64::max);
    println!("{op}: {error:.1e}");
    error
}

/// 0.1 in every input.
fn equal_values(op: &Op) -> Values {
    op.inputs().map(|_, spec| repeated(&[0.1], spec.len()))
}

#[track_caller]
fn assert_small(errors: &[f64]) {
    assert!(errors.iter().all(|&error| error <= TOLERANCE), "off by {errors:?}");
}

/// With a bias, if it can have one.
fn error_on_equal_values(op: Op) -> f64 {
    let op = ops::with_bias(op, true);
    let inputs = equal_values(&op);
    error_of(&op, &inputs, &compute(&op, &inputs))
}

#[track_caller]
fn check(ops: impl IntoIterator<Item = Op>) {
    assert_small(&ops.into_iter().map(error_on_equal_values).collect::<Vec<_>>());
}

fn unpadded(batch: usize, channels: [usize; 2], size: [usize; 3], kernel: [usize; 3]) -> Shape {
    Shape { padding: [(0, 0); 3], ..Shape::new(batch, channels, size, kernel) }
}

fn conv(shape: Shape, pass: Pass) -> Op {
    ops::conv_pass(shape.geometry(), pass)
}

/// All `rows` into one.
fn gathering(rows: usize) -> Map {
    Map::grouping(rows, vec![0, rows as u32], (0..rows as u32).collect())
}

#[test]
#[ignore = "needs a GPU adapter"]
fn narrow_products() {
    check([
        conv(unpadded(1, [1875, 1], [4; 3], [4; 3]), Pass::Forward),
        conv(unpadded(1, [1, 2], [1, 300, 300], [1, 300, 300]), Pass::Forward),
        conv(unpadded(1, [3, 30_000], [1; 3], [1; 3]), Pass::InputGrad),
        conv(Shape { stride: [2; 3], ..Shape::new(1, [1, 2000], [5; 3], [3; 3]) }, Pass::InputGrad),
        conv(unpadded(2, [1, 1], [1, 1000, 1000], [1; 3]), Pass::WeightGrad),
    ]);
}

/// Equal values would hide a split that reads another's channels.
#[test]
#[ignore = "needs a GPU adapter"]
fn split_narrow_products_match_the_reference() {
    let head = Shape { groups: 2, ..Shape::new(2, [1402, 6], [1, 4, 5], [1, 3, 3]) };
    let stem = Shape { stride: [1, 2, 3], ..Shape::new(2, [3, 1301], [1, 6, 7], [1, 3, 2]) };
    for op in [conv(head, Pass::Forward), conv(stem, Pass::InputGrad)] {
        check_in(&context(), &Sample::new(&mut Rng::with_seed(3), op));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn wide_products() {
    // So many groups fill the GPU without split-K, and each unit sums all 2,000 terms.
    let grouped = |channels: [usize; 2], width| Shape {
        groups: 512,
        ..unpadded(1, channels.map(|count| 512 * count), [1, 1, width], [1; 3])
    };
    check([
        conv(unpadded(1, [1875, 8], [4; 3], [4; 3]), Pass::Forward),
        conv(unpadded(1, [8, 120_000], [1; 3], [1; 3]), Pass::InputGrad),
        conv(unpadded(2, [2, 8], [1, 300, 300], [1; 3]), Pass::WeightGrad),
        conv(grouped([2000, 5], 1), Pass::Forward),
        conv(grouped([1, 5], 2000), Pass::WeightGrad),
    ]);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_tiled_product_in_one_split() {
    let mut context = context().forcing("Tiled");
    context.tuning.split_k_sums = 1;
    let op = conv(unpadded(1, [1875, 8], [4; 3], [4; 3]), Pass::Forward);
    check_in(&context, &Sample::constant(op, 0.1));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_result_too_large_for_split_k() {
    let positions = 2000;
    let op = conv(unpadded(1, [1472; 2], [1, 1, positions], [1; 3]), Pass::WeightGrad);
    // The reference would take too long.
    let sum = positions as f64 * f64::from(0.1f32).powi(2);
    let expected = op.outputs().map(|_, spec| vec![sum; spec.len()]);
    assert_small(&[error_of(&op, &equal_values(&op), &expected)]);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn winograd() {
    let layers = [
        (unpadded(1, [3000, 5], [1, 6, 6], [1, 3, 3]), Pass::Forward),
        (unpadded(1, [1000, 1], [6; 3], [3; 3]), Pass::Forward),
        (Shape::new(1, [2, 3000], [1, 4, 4], [1, 3, 3]), Pass::InputGrad),
        (unpadded(3000, [1, 5], [1, 6, 6], [1, 3, 3]), Pass::WeightGrad),
    ];
    let with_tiles = |tile| {
        layers.map(|(shape, pass)| {
            ops::conv_pass(shape.geometry().with_winograd([tile; 3]).unwrap(), pass)
        })
    };
    check([2, 4].into_iter().flat_map(with_tiles));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_winograd_weight_gradient_of_a_hundred_rounds() {
    check_winograd_rounds(100, 1);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_winograd_weight_gradient_of_thousands_of_rounds() {
    check_winograd_rounds(64 * 64 + 100, 2);
}

/// A level adds up 64 rounds. With rounds of the usual size, only gigabytes of input need another.
fn check_winograd_rounds(rounds: usize, further_levels: usize) {
    // Each item is one tile, and each tile one round.
    let shape = unpadded(rounds, [1, 1], [1, 1, 4], [1, 1, 3]);
    let op = ops::conv_pass(shape.geometry().with_winograd([1, 1, 2]).unwrap(), Pass::WeightGrad);
    let mut context = context();
    context.tuning.winograd_round_bytes = 1;
    // One tile of each image, its products, and a weight for each further level.
    let scratch_bytes = Plan::new(&op, &context).unwrap().scratch_bytes();
    assert_eq!(scratch_bytes, (3 * 4 + further_levels * 3) * size_of::<f32>());

    let sample = Sample::constant(op, 0.1);
    sample.assert_results(&run_in(&context, &sample.op, &sample.inputs), TOLERANCE, "wgpu");
}

#[test]
#[ignore = "needs a GPU adapter"]
fn channel_sums() {
    check([[1, 1, 3_000_000], [60_000, 33, 1], [40_000, 3, 7]].map(ops::channel_sum));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn sparse_pools() {
    let scales = [Scale::None, Scale::ByResult, Scale::BySource];
    let map = gathering(60_000);
    let sum = |map, channels, scale| SparseSum { geometry: PoolGeometry { map, channels }, scale };
    let sums = scales.map(|scale| sum(map.clone(), 4, scale).into());
    check(sums.into_iter().chain([
        sum(gathering(1_000_000), 1, Scale::ByResult).into(),
        // One row wins in every output.
        SparseMaxGrad { geometry: PoolGeometry { map: map.reversed(), channels: 1 } }.into(),
    ]));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn sparse_convolutions() {
    let many = gathering(60_000);
    let one = gathering(1);
    // So many taps fill the GPU without split-K.
    let pairs = vec![(0, 0); 8000];
    let mut taps = vec![&pairs[..0]; 4096];
    taps[7] = &pairs;
    check([
        sparse_pass(&many, [2, 3], Pass::Forward),
        sparse_pass(&many.reversed(), [2, 3], Pass::InputGrad),
        sparse_pass(&many, [2, 3], Pass::WeightGrad),
        sparse_pass(&one, [60_001, 2], Pass::Forward),
        sparse_pass(&one, [2, 60_000], Pass::InputGrad),
        sparse_pass(&Map::from_pairs(1, 1, &taps).unwrap(), [1, 1], Pass::WeightGrad),
    ]);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn row_convolutions() {
    let kernel = 3000;
    for channels_first in [false, true] {
        let causal = ops::causal(kernel, channels_first);
        let unpadded = RowRequest { padding: (0, 0), ..causal.clone() };
        // Each of the few steps is read by every tap.
        let padded = RowRequest { padding: (kernel - 1, kernel - 1), ..causal };
        let padded = ops::row_geometry(padded, [1, 2, 2], kernel);
        let long = ops::row_geometry(ops::causal(2, channels_first), [2, 1, 500_000], 2);
        let many_taps = ops::row_geometry(unpadded, [1, 2, 60_002], 60_000);
        let grad = |geometry, wanted| RowGrad { geometry, bias: true, wanted }.into();
        check([
            Row { geometry: many_taps, bias: true }.into(),
            grad(padded.clone(), ops::BOTH),
            grad(padded, Wanted { input: true, parameters: false }),
            grad(long, ops::BOTH),
        ]);
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn folds() {
    // The one entry lies in 2,500 windows.
    let padding = [(0, 0), (49, 49), (49, 49)];
    let shape = Shape { padding, ..Shape::new(1, [1, 1], [1; 3], [1, 50, 50]) };
    let geometry = ops::columns_geometry(&shape, 2);
    check([false, true].map(|averaged| Fold { geometry: geometry.with_average(averaged) }.into()));
}

/// Equal inputs would make the gradients 0, so these repeat three values.
fn norm_errors(sets: Sets, shape: &[usize]) -> [f64; 3] {
    let ops = ops::norm(sets, shape, Activation::Identity, ops::BOTH);
    let [moments, _, gradients] = &ops[..] else { panic!("three passes") };
    let mut inputs = equal_values(gradients);
    let len = shape.iter().product();
    inputs["input"] = repeated(&[0.1, 0.3, 0.3], len);
    inputs["grad"] = repeated(&[0.1, 0.1, 0.2], len);
    let right_moments = compute(moments, &inputs);
    for (name, values) in right_moments.clone() {
        inputs[name] = values;
    }
    let of_equals = run(moments, &equal_values(moments));
    assert!(of_equals["variance"].iter().all(|&variance| variance < 1e-12), "{of_equals:?}");
    [
        relative_error(&of_equals["mean"], &repeated(&[0.1], right_moments["mean"].len())),
        error_of(moments, &inputs, &right_moments),
        error_of(gradients, &inputs, &compute(gradients, &inputs)),
    ]
}

#[test]
#[ignore = "needs a GPU adapter"]
fn norms() {
    let errors = [
        norm_errors(Sets::Groups(1), &[1, 60_000]),
        norm_errors(Sets::Groups(1), &[10_000, 4]),
        norm_errors(Sets::Channels, &[1, 1, 2_000_000]),
        norm_errors(Sets::Channels, &[60_000, 4]),
    ];
    assert_small(errors.as_flattened());
}
