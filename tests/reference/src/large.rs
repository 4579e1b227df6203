//! Every pass of geometries that need several blocks, tasks and splits of a sum.

use convkit_geometry::activation::ActivationGrad;
use convkit_geometry::conv::{Conv, ConvGeometry, Epilogue, Pass};
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Spec;
use convkit_geometry::resample::{InterpolateMode, PaddingMode, Target};
use convkit_geometry::row::RowRequest;
use convkit_geometry::sparse::{Map, PoolGeometry, Scale, SparseSum};
use convkit_geometry::{Activation, Op};
use fastrand::Rng;

use crate::ops::{self, BOTH, columns_geometry, row_geometry};
use crate::random::random_pairs;
use crate::shapes::{Shape, multi_block_shapes};

pub(crate) fn conv() -> Vec<Op> {
    multi_block_shapes().iter().flat_map(|shape| ops::conv(shape.geometry())).collect()
}

/// Each list is one pass with every choice of tiles.
pub(crate) fn winograd() -> Vec<Vec<Op>> {
    let mut lists = Vec::new();
    for direct in multi_block_shapes().iter().map(Shape::geometry) {
        let tiled = &direct.algorithms()[1..];
        if !tiled.is_empty() {
            let with_each =
                |pass| tiled.iter().map(|&geometry| ops::conv_pass(geometry, pass)).collect();
            lists.extend(Pass::ALL.map(with_each));
            lists.push(vec![ops::channel_sum(direct.result_layout(Pass::Forward))]);
        }
    }
    lists
}

pub(crate) fn fused() -> Vec<Op> {
    let epilogue = Epilogue {
        bias: true,
        norm: Some(1e-5),
        residual: true,
        activation: Activation::Silu,
        keeps_argument: true,
    };
    let fuse = |geometry: ConvGeometry| Conv { geometry, transposed: false, epilogue }.into();
    let layers = [
        Shape::new(2, [9, 70], [7, 11, 13], [3; 3]),
        Shape::new(1, [30, 37], [3, 17, 190], [1; 3]),
        Shape { groups: 6, ..Shape::new(2, [6, 6], [9, 33, 45], [3; 3]) },
        // So deep a sum for so few results that a GPU splits it.
        Shape::new(1, [700, 20], [1, 5, 6], [1, 3, 3]),
    ];
    let tiled = layers[0].geometry().with_winograd([2, 4, 4]).expect("a kernel of 3");
    let derivative =
        ActivationGrad { activation: Activation::Silu, spec: Spec::channels_last([100_003, 7]) };
    layers.iter().map(Shape::geometry).chain([tiled]).map(fuse).chain([derivative.into()]).collect()
}

pub(crate) fn sparse(rng: &mut Rng) -> Vec<Op> {
    let taps = [6000, 0, 1, 2500].map(|len| random_pairs(rng, [9000, 5000], len));
    let map = Map::from_pairs(9000, 5000, &taps).expect("pairs in range");
    let pool = |channels| {
        SparseSum { geometry: PoolGeometry { map: map.clone(), channels }, scale: Scale::None }
            .into()
    };
    let layers = [[1, 1], [3, 17], [50, 72]].into_iter();
    layers
        .flat_map(|channels| ops::sparse(&map, channels))
        .chain([7, 16, 61, 243].map(pool))
        .collect()
}

pub(crate) fn row() -> Vec<Op> {
    let layers = [
        ([3, 300, 210], 20, [1, 1], Activation::Identity, None),
        // Large enough to be written past the cache.
        ([2, 1028, 2052], 2, [1, 1], Activation::Identity, None),
        ([2, 21, 9000], 4, [1, 1], Activation::Silu, Some([9000, 4101])),
        ([2, 10, 13001], 5, [3, 2], Activation::Silu, None),
        ([1, 9, 15000], 3, [1, 5000], Activation::Relu, None),
        ([1, 3, 9000], 150, [1, 1], Activation::Silu, None),
    ];
    let mut all = Vec::new();
    for (shape, kernel, [stride, dilation], activation, lengths) in layers {
        for channels_first in [false, true] {
            let padding = (dilation * (kernel - 1), 1);
            let lengths = lengths.map(Into::into);
            let request =
                RowRequest { stride, dilation, padding, channels_first, activation, lengths };
            all.extend(ops::row(row_geometry(request, shape, kernel), BOTH));
        }
    }
    all
}

pub(crate) fn columns() -> Vec<Op> {
    let shapes = [
        Shape::new(1, [1, 1], [1, 1, 200_000], [1, 1, 5]),
        Shape::new(1, [1, 1], [1, 300, 401], [1, 3, 3]),
        Shape::new(7, [50, 50], [1, 7, 7], [1, 3, 3]),
        Shape { stride: [2; 3], ..Shape::new(1, [2, 2], [40, 50, 61], [3; 3]) },
        Shape {
            stride: [1, 16, 16],
            padding: [(0, 0); 3],
            ..Shape::new(2, [2, 2], [1, 290, 300], [1, 16, 16])
        },
    ];
    let both =
        |shape| [false, true].map(|averaged| columns_geometry(shape, 3).with_average(averaged));
    shapes.iter().flat_map(both).flat_map(ops::columns).collect()
}

pub(crate) fn norm() -> Vec<Op> {
    let layers = [
        (Sets::Groups(2), &[2, 6, 40_001][..], Activation::Relu),
        (Sets::Groups(64), &[40, 64, 7, 7], Activation::LeakyRelu(0.01)),
        (Sets::Channels, &[3, 5, 20_000], Activation::Silu),
        (Sets::Channels, &[30_001, 24], Activation::Relu),
        (Sets::Fixed, &[700, 515], Activation::Identity),
        // Small planes, in sets that are staged at once and in sets that are not.
        (Sets::Channels, &[64, 200, 2, 2], Activation::Gelu),
        (Sets::Channels, &[90, 70, 7, 7], Activation::Relu),
        (Sets::Groups(3), &[10_001, 12], Activation::Relu6),
        (Sets::Groups(1), &[19, 700, 3, 3], Activation::Identity),
        (Sets::Groups(3000), &[5, 3000, 9], Activation::Identity),
        (Sets::Positions, &[3, 37, 41, 43], Activation::HardSwish),
        (Sets::Positions, &[2, 4500, 21], Activation::Identity),
    ];
    layers
        .into_iter()
        .flat_map(|(sets, shape, activation)| ops::norm_and_residual(sets, shape, activation, BOTH))
        .collect()
}

pub(crate) fn pool() -> Vec<Op> {
    let shapes = [
        Shape { stride: [2; 3], ..Shape::new(1, [1, 1], [1, 1, 200_000], [1, 1, 5]) },
        Shape { stride: [2; 3], ..Shape::new(2, [19, 19], [1, 112, 113], [1, 3, 3]) },
        Shape { stride: [2; 3], ..Shape::new(1, [3, 3], [40, 50, 61], [3; 3]) },
        Shape { dilation: [9; 3], ..Shape::new(1, [2, 2], [21, 40, 70], [3; 3]) },
        Shape::new(7, [50, 50], [1, 7, 7], [1, 3, 3]),
        Shape { stride: [2; 3], ..Shape::new(2, [5, 5], [12, 9, 13], [3; 3]) },
        Shape::new(3, [20, 20], [4, 3, 5], [3; 3]),
        // Windows that are too large to stage whole.
        Shape { stride: [70; 3], ..Shape::new(1, [5, 5], [1, 150, 160], [1, 75, 75]) },
    ];
    shapes.iter().flat_map(|shape| ops::pool(ops::pool_geometry(shape, 3, true))).collect()
}

pub(crate) fn resample() -> Vec<Op> {
    let linear = |image: &[usize], size: &[usize]| {
        ops::resize(image, Target::Size(size.into()), InterpolateMode::Linear, false)
    };
    let overlapping = Shape { stride: [2; 3], ..Shape::new(2, [9, 9], [1, 70, 613], [1, 3, 3]) };
    [
        linear(&[1, 2, 50_001], &[120_000]),
        linear(&[2, 5, 11, 21, 30], &[22, 42, 61]),
        linear(&[1, 3, 2, 90, 301], &[3, 200, 700]),
        linear(&[40, 50, 7, 7], &[14, 14]),
        linear(&[3, 4, 5, 9, 12], &[10, 18, 24]),
        ops::avg_pool(&overlapping, 2, true, false),
        ops::adaptive_pool(&[3, 7, 150, 700], &[2, 1]),
        ops::pad(&[2, 9, 40, 900], PaddingMode::Circular, &[(40, 3), (700, 900)]),
        ops::pad(&[2, 9, 20_000], PaddingMode::Reflect, &[(300, 7)]),
    ]
    .concat()
}

pub(crate) fn activations() -> Vec<Op> {
    let gelu = ops::activation(Activation::Gelu, &[300_007]);
    let gates = [ops::glu(&[2, 6, 20_001], 1), ops::glu(&[9001, 26], 1)].concat();
    let joins = [ops::cat(&[2, 0, 20_001], 1, &[3, 1, 2]), ops::cat(&[9001, 0], 1, &[5, 17])];
    [gelu, gates, joins.concat()].concat()
}
