//! Operations with a sum that is too long to be one running sum in f32.

use convkit_geometry::columns::Fold;
use convkit_geometry::conv::{Conv, Epilogue, Pass};
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Wanted;
use convkit_geometry::pool::MaxPoolGrad;
use convkit_geometry::resample::PaddingMode;
use convkit_geometry::sparse::{Map, PoolGeometry, SparseMaxGrad};
use convkit_geometry::{Activation, Op};

use crate::ops::{self, BOTH};
use crate::shapes::Shape;

fn unpadded(batch: usize, channels: [usize; 2], size: [usize; 3], kernel: [usize; 3]) -> Shape {
    Shape { padding: [(0, 0); 3], ..Shape::new(batch, channels, size, kernel) }
}

pub(crate) fn conv() -> Vec<Op> {
    let shapes = [
        // Many channels, into few and into many, and the reverse.
        unpadded(1, [1875, 1], [4; 3], [4; 3]),
        unpadded(1, [5000, 16], [4; 3], [4; 3]),
        unpadded(1, [2, 300_000], [1, 1, 16], [1; 3]),
        // Many taps: of patches, of a depthwise layer, and in phases of unequal length.
        Shape { stride: [16; 3], ..unpadded(1, [1, 16], [16, 16, 32], [16; 3]) },
        unpadded(1, [1, 1], [1, 13, 720], [1, 7, 700]),
        Shape { stride: [2; 3], ..unpadded(1, [16, 1], [1, 1, 3200], [1, 1, 3001]) },
        // Many positions: in one row, in rows of one, and in a large batch.
        unpadded(1, [1, 12], [1, 1, 1_000_000], [1; 3]),
        unpadded(1, [1, 1], [1, 1_000_000, 1], [1, 2, 1]),
        unpadded(200_000, [1, 2], [1, 1, 2], [1; 3]),
    ];
    shapes.iter().flat_map(|shape| ops::conv(shape.geometry())).collect()
}

pub(crate) fn winograd() -> Vec<Op> {
    let many_tiles = (unpadded(1, [1, 1], [1, 1, 2_000_000], [1, 1, 3]), Pass::WeightGrad);
    let many_channels = (unpadded(1, [600_000, 1], [1, 1, 6], [1, 1, 3]), Pass::Forward);
    let tiled = |(shape, pass): (Shape, Pass)| {
        ops::conv_pass(shape.geometry().with_winograd([2; 3]).expect("a kernel of 3"), pass)
    };
    [many_tiles, many_channels].map(tiled).into()
}

pub(crate) fn sparse() -> Vec<Op> {
    let map = |inputs, outputs, taps: &[Vec<(usize, usize)>]| {
        Map::from_pairs(inputs, outputs, taps).expect("pairs in range")
    };
    let crowd = 300_000;
    let into_one = map(crowd, 2, &[(0..crowd).map(|row| (row, 1)).collect()]);
    let one_to_one = map(crowd, crowd, &[(0..crowd).map(|row| (row, row)).collect()]);
    let many_taps = map(4000, 1, &(0..4000).map(|tap| vec![(tap, 0)]).collect::<Vec<_>>());
    let one_pair = map(1, 1, &[vec![(0, 0)]]);
    let won_by_one =
        SparseMaxGrad { geometry: PoolGeometry { map: into_one.reversed(), channels: 3 } };
    let is_sum = |op: &Op| !matches!(op, Op::SparseMax(_) | Op::SparseMaxGrad(_));
    [
        (into_one.reversed(), [1, 1]),
        (into_one, [17, 1]),
        (one_to_one, [1, 1]),
        (many_taps, [2, 3]),
        (one_pair.clone(), [100_000, 33]),
        (one_pair, [2, 100_000]),
    ]
    .iter()
    .flat_map(|(map, channels)| ops::sparse(map, *channels))
    .filter(is_sum)
    .chain([won_by_one.into()])
    .collect()
}

pub(crate) fn row() -> Vec<Op> {
    let layer = |shape, kernel, channels_first| {
        ops::row(ops::row_geometry(ops::causal(kernel, channels_first), shape, kernel), BOTH)
    };
    [
        layer([1, 1, 3000], 2500, true),
        layer([1, 2, 3000], 2500, false),
        layer([1, 1, 4_000_000], 1, false),
        layer([150_000, 1, 2], 2, true),
    ]
    .concat()
}

pub(crate) fn columns() -> Vec<Op> {
    let shapes = [
        unpadded(1, [1, 1], [1, 90, 90], [1, 45, 45]),
        Shape::new(1, [1, 1], [1, 1, 2001], [1, 1, 2001]),
    ];
    shapes.iter().map(|shape| Fold { geometry: ops::columns_geometry(shape, 2) }.into()).collect()
}

/// With fixed moments, since the batch's would leave nothing of equal values.
pub(crate) fn norm() -> Vec<Op> {
    let wanted = Wanted { input: false, parameters: true };
    let shapes = [&[1_000_000, 2][..], &[1, 2, 1_000_000], &[300_000, 1, 2], &[60_000, 8, 2]];
    let passes = |shape| ops::norm(Sets::Fixed, shape, Activation::Identity, wanted);
    shapes.into_iter().flat_map(passes).collect()
}

/// The activation must wait for the whole sum.
pub(crate) fn fused() -> Vec<Op> {
    let activation = Activation::LeakyRelu(0.5);
    let epilogue =
        Epilogue { bias: true, norm: None, residual: true, activation, keeps_argument: true };
    let fuse = |outputs| {
        let geometry = unpadded(1, [1000, outputs], [4; 3], [4; 3]).geometry();
        Conv { geometry, transposed: false, epilogue }.into()
    };
    [1, 16].map(fuse).into()
}

/// One entry wins every window.
pub(crate) fn pool() -> Vec<Op> {
    let shape = unpadded(1, [1, 1], [1, 89, 89], [1, 45, 45]);
    vec![MaxPoolGrad { geometry: ops::pool_geometry(&shape, 2, false) }.into()]
}

/// A global pool along each axis, and the gradient of a wide padding.
pub(crate) fn resample() -> Vec<Op> {
    [
        ops::adaptive_pool(&[1, 1, 50_000], &[1]),
        ops::adaptive_pool(&[1, 1, 50_000, 1], &[1, 1]),
        ops::pad(&[1, 1, 2], PaddingMode::Replicate, &[(50_000, 0)]),
    ]
    .concat()
}

/// They have no sum, but a grid of this many units must still reach every value.
pub(crate) fn activations() -> Vec<Op> {
    ops::activation(Activation::Relu, &[100_001])
}
