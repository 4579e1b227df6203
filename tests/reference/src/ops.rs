//! Operations to test: random small ones, and large ones that are cut into many tasks.

use convkit_geometry::columns::{ColumnsGeometry, ColumnsRequest};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::internal;
use convkit_geometry::norm::{NormRequest, Sets};
use convkit_geometry::row::{RowGeometry, RowRequest};
use convkit_geometry::sparse::{self, Grid, Map, Pool, Scale, Sites};
use convkit_geometry::{Activation, Op, Padding, Wanted, Window};
use fastrand::Rng;

use crate::Sample;
use crate::shapes::{Shape, multi_block_shapes};

/// Every gradient.
pub const BOTH: Wanted = Wanted { input: true, parameters: true };
const POOLS: [Pool; 5] = [
    Pool::Sum(Scale::None),
    Pool::Sum(Scale::ByResult),
    Pool::Sum(Scale::BySource),
    Pool::Max,
    Pool::MaxGrad,
];

/// Operations that share kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Family {
    Conv,
    Winograd,
    Sparse,
    Row,
    Columns,
    Norm,
}

impl Family {
    /// Every family.
    pub const ALL: [Self; 6] =
        [Self::Conv, Self::Winograd, Self::Sparse, Self::Row, Self::Columns, Self::Norm];

    /// Every pass of one random small geometry.
    pub fn random(self, rng: &mut Rng) -> Vec<Op> {
        let activations =
            [Activation::Identity, Activation::Relu, Activation::LeakyRelu(0.25), Activation::Silu];
        let activation = pick(rng, activations);
        let batch = pick(rng, [0, 1, 1, 1, 2, 2, 3, 5]);
        let wanted = pick(
            rng,
            [BOTH, BOTH, Wanted { input: false, ..BOTH }, Wanted { parameters: false, ..BOTH }],
        );
        let channels = up_to(rng, [3, 9, 70]);
        match self {
            Self::Conv if rng.usize(..6) == 0 => conv(Shape::random_depthwise(rng).geometry()),
            Self::Conv => conv(Shape { batch: batch.min(3), ..Shape::random(rng) }.geometry()),
            Self::Winograd => {
                let algorithms = Shape::random_winograd(rng).geometry().algorithms();
                conv(algorithms[rng.usize(1..algorithms.len())])
            }
            Self::Sparse => {
                let map = if rng.bool() { map_of_sites(rng) } else { map_of_pairs(rng) };
                sparse(&map, [channels, up_to(rng, [3, 9, 70])])
            }
            Self::Row => {
                let kernel = up_to(rng, [4, 9, 40]);
                let stride = pick(rng, [1, 1, 1, 2, 3, 7]);
                let dilation = pick(rng, [1, 1, 1, 2, 3, 8, 100]);
                let reach = dilation * (kernel - 1) + 1;
                let padding = (rng.usize(..reach + 3), rng.usize(..reach + 3));
                let steps = reach.saturating_sub(padding.0 + padding.1) + up_to(rng, [3, 20, 200]);
                let lengths = rng.bool().then(|| (0..batch).map(|_| rng.usize(..=steps)).collect());
                let request = RowRequest {
                    stride,
                    dilation,
                    padding,
                    channels_first: rng.bool(),
                    activation,
                    lengths,
                };
                row(row_geometry(request, [batch, channels, steps], kernel), wanted)
            }
            Self::Columns => {
                let mut shape =
                    Shape { batch, channels: [channels.min(4); 2], ..Shape::random(rng) };
                if rng.usize(..3) == 0 {
                    // As for patches: enough long windows to fill the widest vector.
                    (shape.kernel[2], shape.stride[2], shape.size[2]) =
                        (rng.usize(4..10), rng.usize(4..10), rng.usize(30..200));
                }
                columns(columns_geometry(&shape, rng.usize(1..=3)).with_average(rng.bool()))
            }
            Self::Norm => {
                let groups = up_to(rng, [1, 3, 5]);
                let (sets, shape) =
                    match pick(rng, [Sets::Groups(groups), Sets::Channels, Sets::Fixed]) {
                        sets @ Sets::Groups(_) if rng.usize(..4) == 0 => {
                            (sets, vec![batch, groups * (7 + channels)])
                        }
                        sets @ Sets::Groups(_) => (
                            sets,
                            vec![batch, groups * channels.min(4), 7 + up_to(rng, [5, 90, 700])],
                        ),
                        sets if rng.bool() => {
                            (sets, vec![batch * (7 + up_to(rng, [5, 90, 200])), channels])
                        }
                        sets => (sets, vec![batch, channels, 2, 3 + up_to(rng, [5, 20, 90])]),
                    };
                norm(sets, &shape, activation, wanted)
            }
        }
    }

    /// Every pass of geometries that need several blocks, tasks and shares of a sum.
    pub fn large(self, rng: &mut Rng) -> impl Iterator<Item = Sample> {
        self.large_ops(rng).into_iter().flat_map(move |op| match (self, op) {
            // One slow answer serves every tile.
            (Self::Winograd, op @ Op::Conv(geometry, pass)) => {
                let direct = Sample::new(rng, op);
                let tiled = |&geometry: &ConvGeometry| Sample {
                    op: Op::Conv(geometry, pass),
                    ..direct.clone()
                };
                geometry.algorithms()[1..].iter().map(tiled).collect()
            }
            (_, op) => vec![Sample::new(rng, op)],
        })
    }

    fn large_ops(self, rng: &mut Rng) -> Vec<Op> {
        let shapes = multi_block_shapes().into_iter();
        match self {
            Self::Conv => shapes.flat_map(|shape| conv(shape.geometry())).collect(),
            Self::Winograd => shapes
                .map(|shape| shape.geometry())
                .filter(|direct| direct.algorithms().len() > 1)
                .flat_map(conv)
                .collect(),
            Self::Sparse => {
                let taps = [6000, 0, 1, 2500].map(|len| random_pairs(rng, [9000, 5000], len));
                let map = Map::from_pairs(9000, 5000, &taps).expect("pairs in range");
                let pools = [7, 16, 61, 243]
                    .map(|channels| Op::SparsePool(map.clone(), channels, POOLS[0]));
                [[1, 1], [3, 17], [50, 72]]
                    .into_iter()
                    .flat_map(|channels| sparse(&map, channels))
                    .chain(pools)
                    .collect()
            }
            Self::Row => {
                let layers = [
                    ([3, 300, 210], 20, [1, 1], Activation::Identity, None),
                    // Large enough to be written past the cache.
                    ([2, 1028, 2052], 2, [1, 1], Activation::Identity, None),
                    ([2, 21, 9000], 4, [1, 1], Activation::Silu, Some([9000, 4101])),
                    ([2, 10, 13001], 5, [3, 2], Activation::Silu, None),
                    ([1, 9, 15000], 3, [1, 5000], Activation::Relu, None),
                    ([1, 3, 9000], 150, [1, 1], Activation::Silu, None),
                ];
                let both_layouts =
                    layers.into_iter().flat_map(|layer| [(layer, false), (layer, true)]);
                both_layouts
                    .flat_map(
                        |(
                            (shape, kernel, [stride, dilation], activation, lengths),
                            channels_first,
                        )| {
                            let padding = (dilation * (kernel - 1), 1);
                            let lengths = lengths.map(Into::into);
                            let request = RowRequest {
                                stride,
                                dilation,
                                padding,
                                channels_first,
                                activation,
                                lengths,
                            };
                            row(row_geometry(request, shape, kernel), BOTH)
                        },
                    )
                    .collect()
            }
            Self::Columns => [
                Shape::new(1, [1, 1], [1, 1, 200_000], [1, 1, 5]),
                Shape::new(1, [1, 1], [1, 300, 401], [1, 3, 3]),
                Shape::new(7, [50, 50], [1, 7, 7], [1, 3, 3]),
                Shape { stride: [2; 3], ..Shape::new(1, [2, 2], [40, 50, 61], [3; 3]) },
                Shape {
                    stride: [1, 16, 16],
                    padding: [(0, 0); 3],
                    ..Shape::new(2, [2, 2], [1, 290, 300], [1, 16, 16])
                },
            ]
            .iter()
            .flat_map(|shape| {
                [false, true].map(|averaged| columns_geometry(shape, 3).with_average(averaged))
            })
            .flat_map(columns)
            .collect(),
            Self::Norm => [
                (Sets::Groups(2), &[2, 6, 40_001][..], Activation::Relu),
                (Sets::Groups(64), &[40, 64, 7, 7], Activation::LeakyRelu(0.01)),
                (Sets::Channels, &[3, 5, 20_000], Activation::Silu),
                (Sets::Channels, &[30_001, 24], Activation::Relu),
                (Sets::Fixed, &[700, 515], Activation::Identity),
            ]
            .into_iter()
            .flat_map(|(sets, shape, activation)| norm(sets, shape, activation, BOTH))
            .collect(),
        }
    }
}

/// Layers of well-known networks, each with its passes, for tuning kernels.
pub fn memory_bound_layers() -> Vec<(&'static str, Vec<Op>)> {
    let filter = |shape, kernel, stride, channels_first, activation| {
        let request = RowRequest { stride, activation, ..causal(kernel, channels_first) };
        row(row_geometry(request, shape, kernel), BOTH)
    };
    let windows = |batch, channels, size, taps, stride: usize| {
        let shape = Shape::new(batch, [channels; 2], [1, size, size], [1, taps, taps]);
        let padding = if taps == stride { [(0, 0); 3] } else { shape.padding };
        columns(columns_geometry(&Shape { stride: [stride; 3], padding, ..shape }, 2))
    };
    vec![
        ("row-deepspeech2", filter([16, 1024, 400], 20, 1, false, Activation::Identity)),
        ("row-mamba", filter([2, 1536, 2048], 4, 1, true, Activation::Identity)),
        ("row-mamba-silu", filter([2, 1536, 2048], 4, 1, true, Activation::Silu)),
        ("row-mamba-by-time", filter([2, 1536, 2048], 4, 1, false, Activation::Identity)),
        ("row-conformer", filter([16, 256, 500], 31, 1, true, Activation::Identity)),
        ("row-quartznet-down", filter([32, 64, 1500], 33, 2, true, Activation::Identity)),
        ("row-keywords", filter([32, 64, 50], 9, 1, false, Activation::Relu)),
        ("row-short", filter([64, 256, 30], 7, 1, true, Activation::Identity)),
        ("columns-overlap", windows(4, 64, 56, 3, 1)),
        ("columns-small", windows(16, 128, 14, 3, 1)),
        ("columns-strided", windows(4, 64, 112, 3, 2)),
        ("columns-patches", windows(32, 3, 224, 16, 16)),
        ("columns-blocks", windows(8, 32, 128, 4, 4)),
        ("norm-unet-top", norm(Sets::Groups(4), &[1, 16, 36, 52, 36], Activation::Relu, BOTH)),
        ("norm-resnet-14", norm(Sets::Channels, &[32, 256, 14, 14], Activation::Relu, BOTH)),
        ("norm-points", norm(Sets::Channels, &[100_000, 32], Activation::Relu, BOTH)),
    ]
}

fn pick<T: Copy, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    choices[rng.usize(..N)]
}

/// From 1 to one of the `limits`, so that small numbers stay common.
fn up_to(rng: &mut Rng, limits: [usize; 3]) -> usize {
    let limit = pick(rng, limits);
    rng.usize(1..=limit)
}

/// The three passes, and the bias's gradient.
pub fn conv(geometry: ConvGeometry) -> Vec<Op> {
    let bias = Op::ChannelSum(geometry.result_layout(Pass::Forward));
    Pass::ALL.into_iter().map(|pass| Op::Conv(geometry, pass)).chain([bias]).collect()
}

pub(crate) fn sparse(map: &Map, channels: [usize; 2]) -> Vec<Op> {
    let passes = Pass::ALL.map(|pass| Op::SparseConv(map.clone(), channels, pass));
    let pools = POOLS.map(|pool| Op::SparsePool(map.clone(), channels[0], pool));
    passes
        .into_iter()
        .chain(pools)
        .chain([Op::ChannelSum([map.output_rows(), channels[1], 1])])
        .collect()
}

/// The result and the gradients.
pub fn row(geometry: RowGeometry, wanted: Wanted) -> Vec<Op> {
    vec![Op::Row(geometry.clone()), Op::RowGrad(geometry, wanted)]
}

pub(crate) fn columns(geometry: ColumnsGeometry) -> Vec<Op> {
    vec![Op::Unfold(geometry), Op::Fold(geometry)]
}

/// The moments, the result and the gradients.
pub fn norm(sets: Sets, shape: &[usize], activation: Activation, wanted: Wanted) -> Vec<Op> {
    let geometry =
        NormRequest { sets, epsilon: 1e-5, activation }.geometry(shape, &[]).expect("a valid norm");
    vec![Op::Moments(geometry.clone()), Op::Norm(geometry.clone()), Op::NormGrad(geometry, wanted)]
}

/// Stride 1, with as much padding before as keeps the length.
pub fn causal(kernel: usize, channels_first: bool) -> RowRequest {
    let padding = (kernel - 1, 0);
    let activation = Activation::Identity;
    RowRequest { stride: 1, dilation: 1, padding, channels_first, activation, lengths: None }
}

/// For `[batch, channels, steps]`, in the request's layout.
pub fn row_geometry(
    request: RowRequest,
    [batch, channels, steps]: [usize; 3],
    kernel: usize,
) -> RowGeometry {
    let input =
        if request.channels_first { [batch, channels, steps] } else { [batch, steps, channels] };
    request.geometry(&input, [channels, 1, kernel], None).expect("a valid row convolution")
}

/// The windows of the last `rank` axes of a convolution.
pub fn columns_geometry(shape: &Shape, rank: usize) -> ColumnsGeometry {
    let window = |axis: usize| Window {
        stride: shape.stride[axis],
        dilation: shape.dilation[axis],
        padding: Padding::Explicit(shape.padding[axis].0, shape.padding[axis].1),
    };
    let request = ColumnsRequest {
        kernel: shape.kernel[3 - rank..].into(),
        windows: (3 - rank..3).map(window).collect(),
    };
    request
        .unfold(&[&[shape.batch, shape.channels[0]], &shape.size[3 - rank..]].concat())
        .expect("a valid image")
}

fn random_pairs(rng: &mut Rng, [inputs, outputs]: [usize; 2], len: usize) -> Vec<(usize, usize)> {
    (0..len).map(|_| (rng.usize(..inputs), rng.usize(..outputs))).collect()
}

/// Any pairs, some of them twice.
fn map_of_pairs(rng: &mut Rng) -> Map {
    let rows = [(); 2].map(|()| up_to(rng, [2, 20, 100]));
    let lens: Vec<usize> = (0..rng.usize(1..6)).map(|_| up_to(rng, [1, 10, 80]) - 1).collect();
    let taps: Vec<_> = lens.into_iter().map(|len| random_pairs(rng, rows, len)).collect();
    Map::from_pairs(rows[0], rows[1], &taps).expect("pairs in range")
}

/// A window over a cloud of 1 to 3 axes, which may be empty; half the time transposed.
fn map_of_sites(rng: &mut Rng) -> Map {
    let axes = rng.usize(1..=3);
    let mut sites: Vec<Vec<i32>> = (0..up_to(rng, [3, 20, 90]) - 1)
        .map(|_| {
            (0..=axes).map(|axis| if axis == 0 { rng.i32(0..2) } else { rng.i32(-4..4) }).collect()
        })
        .collect();
    sites.sort();
    sites.dedup();
    rng.shuffle(&mut sites);
    let sites = Sites::new(&sites.concat(), Grid::new(axes)).expect("distinct sites");
    let [kernel, stride] =
        [3, 2].map(|most| (0..axes).map(|_| rng.usize(1..=most)).collect::<Vec<_>>());
    let window = sparse::Window::new(kernel).with_stride(stride);
    let (_, map) =
        internal::down(&sites, &window, None, rng.bool()).expect("a window that suits the sites");
    if rng.bool() { map.reversed() } else { map }
}
