//! Builds the operators of a layer, pass by pass.

use convkit_geometry::activation::{Activate, ActivationGrad};
use convkit_geometry::cat::{Cat, CatGrad};
use convkit_geometry::channel_sum::ChannelSum;
use convkit_geometry::columns::{ColumnsGeometry, ColumnsRequest, Fold, Unfold};
use convkit_geometry::conv::{Conv, ConvGeometry, ConvWeightGrad, Pass};
use convkit_geometry::glu::{Glu, GluGrad};
use convkit_geometry::norm::{Moments, Norm, NormByOwnMoments, NormGrad, NormRequest, Sets};
use convkit_geometry::operator::{Spec, Wanted};
use convkit_geometry::pool::{MaxPool, MaxPoolGrad, PoolRequest};
use convkit_geometry::resample::{
    self, InterpolateMode, PaddingMode, Resample, ResampleGeometry, ResizeRequest, Target,
};
use convkit_geometry::row::{Row, RowGeometry, RowGrad, RowRequest};
use convkit_geometry::sparse::{
    Map, PoolGeometry, Scale, SparseConv, SparseGeometry, SparseMax, SparseMaxGrad, SparseSum,
    SparseWeightGrad,
};
use convkit_geometry::{Activation, Op, Padding, SlidingWindows, Window};

use crate::shapes::Shape;

/// Every gradient.
pub const BOTH: Wanted = Wanted { input: true, parameters: true };

/// `op` with or without a bias, if a layer can give it one.
pub fn with_bias(mut op: Op, bias: bool) -> Op {
    match &mut op {
        Op::Conv(operator) => operator.epilogue.bias = bias,
        Op::Row(operator) => operator.bias = bias,
        Op::RowGrad(operator) => operator.bias = bias,
        Op::SparseConv(operator) => operator.bias = bias && !operator.transposed,
        _ => {}
    }
    op
}

/// One pass of a dense convolution.
pub fn conv_pass(geometry: ConvGeometry, pass: Pass) -> Op {
    match pass {
        Pass::Forward | Pass::InputGrad => Conv::plain(geometry, pass == Pass::InputGrad).into(),
        Pass::WeightGrad => ConvWeightGrad { geometry }.into(),
    }
}

/// One pass of a sparse convolution.
pub fn sparse_pass(map: &Map, [inputs, outputs]: [usize; 2], pass: Pass) -> Op {
    let geometry = SparseGeometry { map: map.clone(), inputs, outputs };
    match pass {
        Pass::Forward | Pass::InputGrad => {
            SparseConv { geometry, transposed: pass == Pass::InputGrad, bias: false }.into()
        }
        Pass::WeightGrad => SparseWeightGrad { geometry }.into(),
    }
}

/// Of `[outer, channels, positions]`.
pub fn channel_sum(shape: [usize; 3]) -> Op {
    ChannelSum { input: Spec::channels_first(shape, 1) }.into()
}

/// The three passes, and the bias's gradient.
pub fn conv(geometry: ConvGeometry) -> Vec<Op> {
    let bias = channel_sum(geometry.result_layout(Pass::Forward));
    Pass::ALL.into_iter().map(|pass| conv_pass(geometry, pass)).chain([bias]).collect()
}

/// The three passes of a convolution, every pool, and the bias's gradient.
pub fn sparse(map: &Map, channels: [usize; 2]) -> Vec<Op> {
    let geometry = || PoolGeometry { map: map.clone(), channels: channels[0] };
    let mut ops = Pass::ALL.map(|pass| sparse_pass(map, channels, pass)).to_vec();
    for scale in [Scale::None, Scale::ByResult, Scale::BySource] {
        ops.push(SparseSum { geometry: geometry(), scale }.into());
    }
    ops.push(SparseMax { geometry: geometry() }.into());
    ops.push(SparseMaxGrad { geometry: geometry() }.into());
    ops.push(channel_sum([map.output_rows(), channels[1], 1]));
    ops
}

/// The result and the gradients.
pub fn row(geometry: RowGeometry, wanted: Wanted) -> Vec<Op> {
    let forward = Row { geometry: geometry.clone(), bias: false };
    vec![forward.into(), RowGrad { geometry, bias: false, wanted }.into()]
}

/// The unfold and the fold.
pub fn columns(geometry: ColumnsGeometry) -> Vec<Op> {
    vec![Unfold { geometry }.into(), Fold { geometry }.into()]
}

/// The pool without and with its indices, and its gradient.
pub fn pool(geometry: SlidingWindows) -> Vec<Op> {
    let forward = |keeps_indices| MaxPool { geometry, keeps_indices }.into();
    vec![forward(false), forward(true), MaxPoolGrad { geometry }.into()]
}

/// The moments, the result and the gradients.
pub fn norm(sets: Sets, shape: &[usize], activation: Activation, wanted: Wanted) -> Vec<Op> {
    let request = NormRequest { operator: "norm", sets, epsilon: 1e-5, activation };
    let geometry = || request.geometry(shape, &[]).expect("a valid norm");
    vec![
        Moments { geometry: geometry() }.into(),
        Norm { geometry: geometry(), residual: false }.into(),
        NormGrad { geometry: geometry(), wanted }.into(),
    ]
}

/// As [`norm`], and the result again with a residual. Sets that are not fixed get the operator that
/// a layer runs, which takes the moments too.
pub fn norm_and_residual(
    sets: Sets,
    shape: &[usize],
    activation: Activation,
    wanted: Wanted,
) -> Vec<Op> {
    let mut ops = norm(sets, shape, activation, wanted);
    if let Op::Norm(plain) = ops[1].clone() {
        let with_residual = Norm { residual: true, ..plain.clone() };
        ops.push(with_residual.clone().into());
        if sets != Sets::Fixed {
            ops[1] = NormByOwnMoments { norm: plain }.into();
            ops.push(NormByOwnMoments { norm: with_residual }.into());
        }
    }
    ops
}

/// An activation alone, and its gradient.
pub fn activation(activation: Activation, shape: &[usize]) -> Vec<Op> {
    let spec = || Spec::elementwise(shape);
    vec![
        Activate { activation, spec: spec() }.into(),
        ActivationGrad { activation, spec: spec() }.into(),
    ]
}

/// A gated linear unit, and its gradient.
pub fn glu(input: &[usize], axis: usize) -> Vec<Op> {
    let glu = Glu::new(input, axis).expect("an even axis");
    vec![glu.clone().into(), GluGrad { glu }.into()]
}

/// Joining parts of this `shape`, but of these `lengths` along `axis`, and the last one's gradient.
pub fn cat(shape: &[usize], axis: usize, lengths: &[usize]) -> Vec<Op> {
    let part = |&len: &usize| [&shape[..axis], &[len], &shape[axis + 1..]].concat();
    let cat = Cat::new(&lengths.iter().map(part).collect::<Vec<_>>(), axis);
    vec![cat.clone().into(), CatGrad { cat, part: lengths.len() - 1 }.into()]
}

/// A resampling, and its gradient.
pub fn resample(geometry: ResampleGeometry) -> Vec<Op> {
    [false, true]
        .map(|transposed| Resample { geometry: geometry.clone(), transposed }.into())
        .into()
}

/// A resize of `image`, and its gradient.
pub fn resize(
    image: &[usize],
    target: Target,
    mode: InterpolateMode,
    align_corners: bool,
) -> Vec<Op> {
    resample(ResizeRequest { target, mode, align_corners }.geometry(image).expect("a valid resize"))
}

/// An adaptive average pool, and its gradient.
pub fn adaptive_pool(image: &[usize], size: &[usize]) -> Vec<Op> {
    resample(resample::adaptive_average(size, image).expect("a valid size"))
}

/// An average pool with the undilated windows of the last `rank` axes of `shape`, and its gradient.
pub fn avg_pool(shape: &Shape, rank: usize, ceil_mode: bool, counts_padding: bool) -> Vec<Op> {
    let request = pool_request(&Shape { dilation: [1; 3], ..*shape }, rank, ceil_mode);
    let geometry = resample::average(&request, counts_padding, &image_shape(shape, rank));
    resample(geometry.expect("a valid image"))
}

/// A padding, and its gradient.
pub fn pad(image: &[usize], mode: PaddingMode, amounts: &[(usize, usize)]) -> Vec<Op> {
    resample(resample::pad(mode, amounts, image).expect("a padding that fits"))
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
    let kernel = shape.kernel[3 - rank..].into();
    let request = ColumnsRequest { kernel, windows: last_windows(shape, rank) };
    request.unfold(&image_shape(shape, rank)).expect("a valid image")
}

/// The same windows, for a pool.
pub fn pool_geometry(shape: &Shape, rank: usize, ceil_mode: bool) -> SlidingWindows {
    pool_request(shape, rank, ceil_mode).geometry(&image_shape(shape, rank)).expect("a valid image")
}

fn pool_request(shape: &Shape, rank: usize, ceil_mode: bool) -> PoolRequest {
    let kernel = shape.kernel[3 - rank..].into();
    PoolRequest { operator: "pool", kernel, windows: last_windows(shape, rank), ceil_mode }
}

fn last_windows(shape: &Shape, rank: usize) -> Vec<Window> {
    let window = |axis: usize| Window {
        stride: shape.stride[axis],
        dilation: shape.dilation[axis],
        padding: Padding::Explicit(shape.padding[axis].0, shape.padding[axis].1),
    };
    (3 - rank..3).map(window).collect()
}

fn image_shape(shape: &Shape, rank: usize) -> Vec<usize> {
    [&[shape.batch, shape.channels[0]], &shape.size[3 - rank..]].concat()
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
    let halving = |batch, channels, size, kernel| {
        let shape = Shape { stride: [2; 3], ..Shape::new(batch, [channels; 2], size, kernel) };
        pool(pool_geometry(&shape, 3, false))
    };
    let averaging = |batch, channels, size, kernel, stride| {
        let shape = Shape { stride: [stride; 3], ..Shape::new(batch, [channels; 2], size, kernel) };
        avg_pool(&shape, 3, false, true)
    };
    let doubling = |image: &[usize], mode| {
        resize(image, Target::Scale(vec![2.0; image.len() - 2]), mode, false)
    };
    let relu_norm = |sets, shape: &[usize]| norm(sets, shape, Activation::Relu, BOTH);
    let features = [16, 96, 56, 56];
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
        ("pool-resnet-stem", halving(16, 64, [1, 112, 112], [1, 3, 3])),
        ("pool-vgg-14", halving(32, 512, [1, 14, 14], [1, 2, 2])),
        ("pool-unet", halving(2, 32, [64; 3], [2; 3])),
        ("norm-unet-top", norm(Sets::Groups(4), &[1, 16, 36, 52, 36], Activation::Relu, BOTH)),
        ("norm-resnet-14", norm(Sets::Channels, &[32, 256, 14, 14], Activation::Relu, BOTH)),
        ("norm-points", norm(Sets::Channels, &[100_000, 32], Activation::Relu, BOTH)),
        ("norm-resnet-56", relu_norm(Sets::Channels, &features)),
        ("norm-resnet-28", relu_norm(Sets::Channels, &[32, 256, 28, 28])),
        ("norm-resnet-7", relu_norm(Sets::Channels, &[32, 2048, 7, 7])),
        ("norm-cifar-2", relu_norm(Sets::Channels, &[256, 512, 2, 2])),
        ("norm-group-rows", relu_norm(Sets::Groups(4), &[100_000, 16])),
        ("norm-group-8", relu_norm(Sets::Groups(32), &[64, 512, 8, 8])),
        ("norm-instance-16", relu_norm(Sets::Groups(256), &[32, 256, 16, 16])),
        ("norm-channel-56", relu_norm(Sets::Positions, &features)),
        ("norm-channel-7", relu_norm(Sets::Positions, &[64, 768, 7, 7])),
        ("norm-channel-volume", relu_norm(Sets::Positions, &[1, 32, 64, 64, 64])),
        ("resample-avg-2x2", averaging(16, 128, [1, 56, 56], [1, 2, 2], 2)),
        ("resample-avg-3x3", averaging(16, 192, [1, 35, 35], [1, 3, 3], 1)),
        ("resample-avg-14", averaging(32, 512, [1, 14, 14], [1, 2, 2], 2)),
        ("resample-avg-1d", averaging(8, 64, [1, 1, 16_000], [1, 1, 4], 2)),
        ("resample-global-7", adaptive_pool(&[32, 2048, 7, 7], &[1, 1])),
        ("resample-global-56", adaptive_pool(&features, &[1, 1])),
        ("resample-nearest", doubling(&[4, 64, 64, 64], InterpolateMode::Nearest)),
        ("resample-bilinear", doubling(&[4, 64, 64, 64], InterpolateMode::Linear)),
        ("resample-trilinear", doubling(&[1, 32, 24, 24, 24], InterpolateMode::Linear)),
        ("resample-reflect", pad(&features, PaddingMode::Reflect, &[(1, 1); 2])),
        ("activation-relu6", activation(Activation::Relu6, &features)),
        ("activation-gelu", activation(Activation::Gelu, &features)),
        ("activation-tanh", activation(Activation::Tanh, &features)),
        ("cat-skip", cat(&[2, 0, 256, 256], 1, &[32, 32])),
        ("activation-glu", glu(&[16, 512, 500], 1)),
    ]
}
