//! Sparse operators as functions on features.

use burn::prelude::*;
use convkit_geometry::limits::require_tensor;
use convkit_geometry::operator::Input;
use convkit_geometry::sparse::{
    Map, PoolGeometry, Scale, SparseConv, SparseConvInputs, SparseError, SparseErrorKind,
    SparseGeometry, SparseMax, SparseSum, sparse_error,
};
use convkit_geometry::{internal, require_sparse};
use serde::{Deserialize, Serialize};

use super::kernel_map::KernelMap;
use crate::backend::{ConvkitBackend, Runner};
use crate::call::try_call;
use crate::operands::{primitive, tensor};

/// How a pool combines the inputs that are present. With none, it gives 0 and no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PoolMode {
    /// Their sum.
    Sum,
    /// Their sum, divided by their number and not by the kernel's volume.
    Average,
    /// The largest, which alone gets the gradient. In a tie the first in site order wins, and NaN
    /// loses to any number.
    Max,
}

/// Pools `features`, `[input rows, channels]`, into `[output rows, channels]`.
///
/// # Errors
///
/// If the map is for another number of rows, or a tensor is too large for the device.
pub fn sparse_pool<B: ConvkitBackend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    pool(features, &map.map, mode)
}

/// Pools along `map` on the backend's kernels.
pub(super) fn pool<B: ConvkitBackend>(
    features: Tensor<B, 2>,
    map: &Map,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    pool_with(&Runner::kernels(), features, map, mode)
}

pub(super) fn pool_with<B: Backend>(
    runner: &Runner<B>,
    features: Tensor<B, 2>,
    map: &Map,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    const NAME: &str = "sparse_pool";
    require_rows(&features, map)?;
    let [_, channels] = features.dims();
    require_result(map, channels)?;
    let geometry = PoolGeometry { map: map.clone(), channels };
    let inputs = Input { input: primitive(features) };
    let outputs = match mode {
        PoolMode::Sum => try_call(runner, NAME, SparseSum { geometry, scale: Scale::None }, inputs),
        PoolMode::Average => {
            try_call(runner, NAME, SparseSum { geometry, scale: Scale::ByResult }, inputs)
        }
        PoolMode::Max => try_call(runner, NAME, SparseMax { geometry }, inputs),
    };
    Ok(tensor(outputs.map_err(device_error)?.output))
}

/// For each pair of the map, adds the input row times its tap's matrix to the output row.
///
/// # Shapes
///
/// - `features`: `[input rows, channels_in]`
/// - `weight`: `[taps, channels_in, channels_out]`
/// - `bias`: `[channels_out]`
/// - result: `[output rows, channels_out]`
///
/// # Errors
///
/// If the shapes do not fit the map and each other, or a tensor is too large for the device.
///
/// # Panics
///
/// If the tensors differ in type or device.
#[track_caller]
pub fn sparse_conv<B: ConvkitBackend>(
    features: Tensor<B, 2>,
    map: &KernelMap,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Result<Tensor<B, 2>, SparseError> {
    convolve(&Runner::kernels(), features, &map.map, weight, bias)
}

#[track_caller]
pub(super) fn convolve<B: Backend>(
    runner: &Runner<B>,
    features: Tensor<B, 2>,
    map: &Map,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Result<Tensor<B, 2>, SparseError> {
    require_rows(&features, map)?;
    let [_, channels] = features.dims();
    let bias_len = bias.as_ref().map(|bias| bias.dims()[0]);
    let geometry = conv_geometry(map, channels, weight.dims(), bias_len)?;
    let operator = SparseConv { geometry, transposed: false, bias: bias.is_some() };
    let inputs = SparseConvInputs {
        input: primitive(features),
        weight: primitive(weight),
        bias: bias.map(primitive),
    };
    let outputs = try_call(runner, "sparse_conv", operator, inputs).map_err(device_error)?;
    Ok(tensor(outputs.output))
}

/// Checks the parameters' shapes against the map and the `channels` of the features.
pub(super) fn conv_geometry(
    map: &Map,
    channels: usize,
    weight @ [taps, inputs, outputs]: [usize; 3],
    bias: Option<usize>,
) -> Result<SparseGeometry, SparseError> {
    require_sparse!(
        inputs > 0 && outputs > 0,
        InvalidOption,
        "the weight {weight:?} has no channels"
    );
    require_sparse!(
        taps == map.tap_count(),
        Mismatch,
        "the weight {weight:?} has {taps} taps, but the kernel has {}",
        map.tap_count()
    );
    require_sparse!(
        channels == inputs,
        Mismatch,
        "the features have {channels} channels, but the weight {weight:?} takes {inputs}"
    );
    let entries = bias.unwrap_or(outputs);
    require_sparse!(
        entries == outputs,
        Mismatch,
        "the bias has {entries} entries, but there are {outputs} output channels"
    );
    require_result(map, outputs)?;
    Ok(SparseGeometry { map: map.clone(), inputs, outputs })
}

fn require_rows<B: Backend>(features: &Tensor<B, 2>, map: &Map) -> Result<(), SparseError> {
    let [rows, _] = features.dims();
    require_sparse!(
        rows == map.input_rows(),
        Mismatch,
        "the features have {rows} rows, but there are {} inputs",
        map.input_rows()
    );
    Ok(())
}

fn require_result(map: &Map, channels: usize) -> Result<(), SparseError> {
    require_tensor("result", &[map.output_rows(), channels]).map_err(internal::from_problem)
}

pub(super) fn device_error(problem: String) -> SparseError {
    sparse_error(SparseErrorKind::Device, None, problem)
}
