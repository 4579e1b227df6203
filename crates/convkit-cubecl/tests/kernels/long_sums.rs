//! Every sum that grows with the input, on equal terms: their rounding errors never cancel.
//!
//! Run with `--nocapture` to see each error.

use convkit_geometry::conv::Pass;
use convkit_geometry::norm::Sets;
use convkit_geometry::row::RowRequest;
use convkit_geometry::sparse::{Map, Pool, Scale};
use convkit_geometry::{Activation, Op, Wanted};
use convkit_reference::ops;
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, relative_error};

use crate::device::{reference, repeated, run};

const TOLERANCE: f64 = 1e-5;

/// The largest error of any result.
fn error_of(op: &Op, operands: &[Vec<f64>], expected: &[Vec<f64>]) -> f64 {
    let results = run(op, operands);
    let errors = results.iter().zip(expected).map(|(got, want)| relative_error(got, want));
    let error = errors.fold(0.0, f64::max);
    println!("{op}: {error:.1e}");
    error
}

#[track_caller]
fn assert_small(errors: &[f64]) {
    assert!(errors.iter().all(|&error| error <= TOLERANCE), "off by {errors:?}");
}

/// With 0.1 in every operand, the bias included.
fn error_on_equal_values(op: Op) -> f64 {
    let (lens, bias) = op.operand_lens();
    let operands: Vec<_> = lens.into_iter().chain(bias).map(|len| repeated(&[0.1], len)).collect();
    error_of(&op, &operands, &reference(&op, &operands))
}

#[track_caller]
fn check(ops: impl IntoIterator<Item = Op>) {
    assert_small(&ops.into_iter().map(error_on_equal_values).collect::<Vec<_>>());
}

fn unpadded(batch: usize, channels: [usize; 2], size: [usize; 3], kernel: [usize; 3]) -> Shape {
    Shape { padding: [(0, 0); 3], ..Shape::new(batch, channels, size, kernel) }
}

fn conv(shape: Shape, pass: Pass) -> Op {
    Op::Conv(shape.geometry(), pass)
}

/// All `rows` into one.
fn gathering(rows: usize) -> Map {
    Map::grouping(rows, vec![0, rows as u32], (0..rows as u32).collect())
}

#[test]
fn narrow_products() {
    check([
        conv(unpadded(1, [1875, 1], [4; 3], [4; 3]), Pass::Forward),
        // One channel cannot be cut into shares.
        conv(unpadded(1, [1, 2], [1, 300, 300], [1, 300, 300]), Pass::Forward),
        conv(unpadded(1, [3, 30_000], [1; 3], [1; 3]), Pass::InputGrad),
        conv(Shape { stride: [2; 3], ..Shape::new(1, [1, 2000], [5; 3], [3; 3]) }, Pass::InputGrad),
        conv(unpadded(2, [1, 1], [1, 1000, 1000], [1; 3]), Pass::WeightGrad),
    ]);
}

/// Equal values would hide a share that reads another's channels.
#[test]
fn narrow_products_in_shares_match_the_reference() {
    let head = Shape { groups: 2, ..Shape::new(2, [1402, 6], [1, 4, 5], [1, 3, 3]) };
    let stem = Shape { stride: [1, 2, 3], ..Shape::new(2, [3, 1301], [1, 6, 7], [1, 3, 2]) };
    for op in [conv(head, Pass::Forward), conv(stem, Pass::InputGrad)] {
        let sample = Sample::new(&mut Rng::with_seed(3), op);
        sample.assert_results(&run(&sample.op, &sample.operands), TOLERANCE, "wgpu");
    }
}

#[test]
fn tiled_products() {
    // So many groups fill the GPU without shares, and each unit sums all 2,000 terms.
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
fn a_result_too_large_for_shares() {
    let positions = 2000;
    let op = conv(unpadded(1, [1472; 2], [1, 1, positions], [1; 3]), Pass::WeightGrad);
    let operand = repeated(&[0.1], 1472 * positions);
    // The reference would take too long.
    let expected = vec![positions as f64 * operand[0] * operand[0]; 1472 * 1472];
    assert_small(&[error_of(&op, &[operand.clone(), operand], &[expected])]);
}

#[test]
fn winograd() {
    let layers = [
        (unpadded(1, [3000, 5], [1, 6, 6], [1, 3, 3]), Pass::Forward),
        (unpadded(1, [1000, 1], [6; 3], [3; 3]), Pass::Forward),
        (Shape::new(1, [2, 3000], [1, 4, 4], [1, 3, 3]), Pass::InputGrad),
        (unpadded(3000, [1, 5], [1, 6, 6], [1, 3, 3]), Pass::WeightGrad),
    ];
    let with_tiles = |tile| {
        layers
            .map(|(shape, pass)| Op::Conv(shape.geometry().with_winograd([tile; 3]).unwrap(), pass))
    };
    check([2, 4].into_iter().flat_map(with_tiles));
}

#[test]
fn channel_sums() {
    check([[1, 1, 3_000_000], [60_000, 33, 1], [40_000, 3, 7]].map(Op::ChannelSum));
}

#[test]
fn sparse_pools() {
    let scales = [Scale::None, Scale::ByResult, Scale::BySource];
    let map = gathering(60_000);
    let sums = scales.map(|scale| Op::SparsePool(map.clone(), 4, Pool::Sum(scale)));
    check(sums.into_iter().chain([
        Op::SparsePool(gathering(1_000_000), 1, Pool::Sum(Scale::ByResult)),
        // One row wins in every output.
        Op::SparsePool(map.reversed(), 1, Pool::MaxGrad),
    ]));
}

#[test]
fn sparse_convolutions() {
    let many = gathering(60_000);
    let one = gathering(1);
    // So many taps fill the GPU without shares.
    let pairs = vec![(0, 0); 8000];
    let mut taps = vec![&pairs[..0]; 4096];
    taps[7] = &pairs;
    check([
        Op::SparseConv(many.clone(), [2, 3], Pass::Forward),
        Op::SparseConv(many.reversed(), [2, 3], Pass::InputGrad),
        Op::SparseConv(many, [2, 3], Pass::WeightGrad),
        Op::SparseConv(one.clone(), [60_001, 2], Pass::Forward),
        Op::SparseConv(one, [2, 60_000], Pass::InputGrad),
        Op::SparseConv(Map::from_pairs(1, 1, &taps).unwrap(), [1, 1], Pass::WeightGrad),
    ]);
}

#[test]
fn row_convolutions() {
    let kernel = 3000;
    for channels_first in [false, true] {
        let causal = ops::causal(kernel, channels_first);
        let unpadded = RowRequest { padding: (0, 0), ..causal.clone() };
        // Each of the few steps is read by every tap.
        let padded = RowRequest { padding: (kernel - 1, kernel - 1), ..causal };
        let padded = ops::row_geometry(padded, [1, 2, 2], kernel);
        let long = ops::row_geometry(ops::causal(2, channels_first), [2, 1, 500_000], 2);
        check([
            Op::Row(ops::row_geometry(unpadded, [1, 2, 60_002], 60_000)),
            Op::RowGrad(padded.clone(), ops::BOTH),
            Op::RowGrad(padded, Wanted { input: true, parameters: false }),
            Op::RowGrad(long, ops::BOTH),
        ]);
    }
}

#[test]
fn folds() {
    // The one entry lies in 2,500 windows.
    let padding = [(0, 0), (49, 49), (49, 49)];
    let shape = Shape { padding, ..Shape::new(1, [1, 1], [1; 3], [1, 50, 50]) };
    let geometry = ops::columns_geometry(&shape, 2);
    check([false, true].map(|averaged| Op::Fold(geometry.with_average(averaged))));
}

/// Equal inputs would make the gradients 0, so these repeat three values.
fn norm_errors(sets: Sets, shape: &[usize]) -> [f64; 3] {
    let ops = ops::norm(sets, shape, Activation::Identity, ops::BOTH);
    let [moments, _, gradients] = &ops[..] else { panic!("three passes") };
    let len = shape.iter().product();
    let input = vec![repeated(&[0.1, 0.3, 0.3], len)];
    let right_moments = reference(moments, &input);
    let operands = [
        input[0].clone(),
        repeated(&[0.1], shape[1]),
        repeated(&[0.1], shape[1]),
        right_moments[0].clone(),
        repeated(&[0.1, 0.1, 0.2], len),
    ];
    [
        error_on_equal_values(moments.clone()),
        error_of(moments, &input, &right_moments),
        error_of(gradients, &operands, &reference(gradients, &operands)),
    ]
}

#[test]
fn norms() {
    let errors = [
        norm_errors(Sets::Groups(1), &[1, 60_000]),
        norm_errors(Sets::Groups(1), &[10_000, 4]),
        norm_errors(Sets::Channels, &[1, 1, 2_000_000]),
        norm_errors(Sets::Channels, &[60_000, 4]),
    ];
    assert_small(errors.as_flattened());
}
