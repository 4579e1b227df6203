//! Sparse operators as functions on features.

use burn::prelude::*;
use convkit_geometry::Op;
use convkit_geometry::conv::Pass;
use convkit_geometry::internal;
use convkit_geometry::limits::require_tensor;
use convkit_geometry::require_sparse;
use convkit_geometry::sparse::{Map, Pool, Scale, SparseError};
use serde::{Deserialize, Serialize};

use super::KernelMap;
use crate::ConvkitBackend;
use crate::call::Call;
use crate::operands::{primitive, tensor};

/// How a pool combines the inputs that are present. With none, it gives 0 and no gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum PoolMode {
    /// Their sum.
    Sum,
    /// Their sum over their number, not over the kernel's volume.
    Average,
    /// The largest, which alone gets the gradient. Of equals the first in site order wins, and NaN
    /// loses to any number.
    Max,
}

impl From<PoolMode> for Pool {
    fn from(mode: PoolMode) -> Self {
        match mode {
            PoolMode::Sum => Self::Sum(Scale::None),
            PoolMode::Average => Self::Sum(Scale::ByResult),
            PoolMode::Max => Self::Max,
        }
    }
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

pub(super) fn pool<B: ConvkitBackend>(
    features: Tensor<B, 2>,
    map: &Map,
    mode: PoolMode,
) -> Result<Tensor<B, 2>, SparseError> {
    run(pool_call(features, map, mode)?)
}

pub(super) fn pool_call<B: Backend>(
    features: Tensor<B, 2>,
    map: &Map,
    mode: PoolMode,
) -> Result<Call<B>, SparseError> {
    require_rows(&features, map)?;
    let op = Op::SparsePool(map.clone(), features.dims()[1], mode.into());
    Ok(Call::new("sparse_pool", op, primitive(features), []))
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
    run(conv_call(features, &map.map, weight, bias)?)
}

#[track_caller]
pub(super) fn conv_call<B: Backend>(
    features: Tensor<B, 2>,
    map: &Map,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Result<Call<B>, SparseError> {
    require_rows(&features, map)?;
    let [_, given] = features.dims();
    let shape @ [taps, inputs, outputs] = weight.dims();
    require_sparse!(inputs > 0 && outputs > 0, InvalidOption, "the weight {shape:?} has no channels");
    require_sparse!(
        taps == map.tap_count(),
        Mismatch, "the weight {shape:?} has {taps} taps, but the kernel has {}",
        map.tap_count()
    );
    require_sparse!(
        given == inputs,
        Mismatch, "the features have {given} channels, but the weight {shape:?} takes {inputs}"
    );
    let entries = bias.as_ref().map_or(outputs, |bias| bias.dims()[0]);
    require_sparse!(
        entries == outputs,
        Mismatch, "the bias has {entries} entries, but there are {outputs} output channels"
    );
    let op = Op::SparseConv(map.clone(), [inputs, outputs], Pass::Forward);
    let parameters = [("weight", Some(primitive(weight))), ("bias", bias.map(primitive))];
    Ok(Call::new("sparse_conv", op, primitive(features), parameters))
}

fn require_rows<B: Backend>(features: &Tensor<B, 2>, map: &Map) -> Result<(), SparseError> {
    let [rows, _] = features.dims();
    require_sparse!(
        rows == map.input_rows(),
        Mismatch, "the features have {rows} rows, but there are {} inputs",
        map.input_rows()
    );
    Ok(())
}

fn run<B: ConvkitBackend>(call: Call<B>) -> Result<Tensor<B, 2>, SparseError> {
    require_tensor("result", &call.op.result_shapes()[0]).map_err(internal::sparse_error)?;
    call.try_run().map(tensor).map_err(internal::sparse_error)
}
