//! The operators that workloads and networks both describe.

use anyhow::{Context, Result, ensure};
use convkit_geometry::activation::Activate;
use convkit_geometry::conv::{Conv, ConvRequest};
use convkit_geometry::norm::{Norm, NormByOwnMoments, NormRequest, Sets};
use convkit_geometry::operator::Spec;
use convkit_geometry::pool::{MaxPool, PoolRequest};
use convkit_geometry::resample::{Resample, ResampleGeometry, ResizeRequest, Target};
use convkit_geometry::{Activation, Op, Padding, Window};
use convkit_workloads::interpolate_mode_named;
use convkit_workloads::layer::{NormKind, Pool};
use convkit_workloads::network::ConvSpec;

pub(super) const EPSILON: f64 = 1e-5;

/// Undilated, and padded alike on both sides.
pub(super) fn windows(stride: &[usize], padding: &[usize]) -> Result<Vec<Window>> {
    ensure!(stride.len() == padding.len(), "the stride and the padding differ in length");
    let window =
        |(&stride, &pad)| Window { stride, dilation: 1, padding: Padding::Explicit(pad, pad) };
    Ok(stride.iter().zip(padding).map(window).collect())
}

pub(super) fn channels(input: &[usize]) -> Result<usize> {
    input.get(1).copied().context("the input has no channels")
}

/// The shape of its first output.
pub(super) fn output_shape(op: &Op) -> Vec<usize> {
    op.outputs()["output"].shape.clone()
}

/// With its bias, and nothing else in its epilogue.
pub(super) fn conv(spec: &ConvSpec, input: &[usize], transposed: bool) -> Result<Conv> {
    let mut windows = windows(&spec.stride, &spec.padding)?;
    ensure!(spec.dilation.len() == windows.len(), "the stride and the dilation differ in length");
    for (window, &dilation) in windows.iter_mut().zip(&spec.dilation) {
        window.dilation = dilation;
    }
    let output_padding = transposed.then(|| vec![0; windows.len()]);
    let request = ConvRequest { operator: "conv", windows, groups: spec.groups, output_padding };
    let weight = request.weight_shape([channels(input)?, spec.channels], &spec.kernel)?;
    let mut conv = Conv::plain(request.geometry(input, &weight, None)?, transposed);
    conv.epilogue.bias = spec.bias;
    Ok(conv)
}

pub(super) fn pool_request(pool: &Pool) -> Result<PoolRequest> {
    let windows = windows(&pool.stride, &pool.padding)?;
    Ok(PoolRequest { operator: "pool", kernel: pool.kernel.clone(), windows, ceil_mode: false })
}

pub(super) fn max_pool(pool: &Pool) -> Result<Op> {
    let geometry = pool_request(pool)?.geometry(&pool.input)?;
    Ok(MaxPool { geometry, keeps_indices: false }.into())
}

pub(super) fn resample(geometry: ResampleGeometry) -> Op {
    Resample { geometry, transposed: false }.into()
}

pub(super) fn resize(input: &[usize], target: Target, mode: &str) -> Result<Op> {
    let mode = interpolate_mode_named(mode)?;
    Ok(resample(ResizeRequest { target, mode, align_corners: false }.geometry(input)?))
}

pub(super) fn activate(input: &[usize], activation: Activation) -> Op {
    Activate { activation, spec: Spec::elementwise(input) }.into()
}

/// A norm layer, with what follows it.
pub(super) struct NormLayer {
    pub kind: NormKind,
    /// Only a group norm heeds them.
    pub groups: usize,
    pub residual: bool,
    pub activation: Activation,
}

impl NormLayer {
    /// Its forward pass. In inference, a batch norm has fixed moments.
    pub(super) fn ops(&self, input: &[usize], training: bool) -> Result<Vec<Op>> {
        let Self { kind, groups, residual, activation } = *self;
        let sets = match kind {
            NormKind::Batch if training => Sets::Channels,
            NormKind::Batch => Sets::Fixed,
            NormKind::Instance => Sets::Groups(channels(input)?),
            NormKind::Group => Sets::Groups(groups),
            NormKind::Channel => Sets::Positions,
        };
        let request = NormRequest { operator: "norm", sets, epsilon: EPSILON, activation };
        let geometry = request.geometry(input, &[])?;
        let norm = Norm { geometry, residual };
        Ok(vec![if sets == Sets::Fixed { norm.into() } else { NormByOwnMoments { norm }.into() }])
    }
}
