//! Puts a kernel map on a device before the operators that read it run.

use burn::module::Param;
use burn::prelude::*;
use burn::tensor::DType;
use convkit_geometry::Op;
use convkit_geometry::sparse::{
    PoolGeometry, Scale, Sites, SparseConv, SparseError, SparseMax, SparseMaxGrad, SparseSum,
    SparseWeightGrad,
};

use super::functions::{PoolMode, conv_geometry, device_error};
use super::kernel_map::KernelMap;
use crate::backend::{ConvkitBackend, Runner};
use crate::compat::default_dtype;

/// Prepares a convolution by `weight`, and returns its output sites.
///
/// A weight that Burn has not drawn yet stays so: a loader's thread must not take the seed's numbers.
pub(crate) fn prepare_conv<B: ConvkitBackend>(
    map: KernelMap,
    weight: &Param<Tensor<B, 3>>,
) -> Result<Sites, SparseError> {
    let device = weight.lazy_device();
    let dtype =
        if weight.is_initialized() { weight.val().dtype() } else { default_dtype::<B>(&device) };
    let shape @ [_, inputs, _] = weight.lazy_shape().dims();
    let geometry = conv_geometry(&map.map, inputs, shape, None)?;
    let conv =
        |transposed| SparseConv { geometry: geometry.clone(), transposed, bias: false }.into();
    let gradients = [conv(true), SparseWeightGrad { geometry: geometry.clone() }.into()];
    prepare::<B>(map, conv(false), &gradients, &device, dtype)
}

/// Prepares a pool, and returns its output sites.
pub(crate) fn prepare_pool<B: ConvkitBackend>(
    map: KernelMap,
    mode: PoolMode,
    device: &B::Device,
) -> Result<Sites, SparseError> {
    // What a pool reads of a map does not depend on the channels.
    let geometry = PoolGeometry { map: map.map.clone(), channels: 1 };
    let reversed = PoolGeometry { map: map.map.reversed(), channels: 1 };
    let [forward, gradient] = match mode {
        PoolMode::Sum | PoolMode::Average => {
            [geometry, reversed].map(|geometry| SparseSum { geometry, scale: Scale::None }.into())
        }
        PoolMode::Max => {
            [SparseMax { geometry: geometry.clone() }.into(), SparseMaxGrad { geometry }.into()]
        }
    };
    prepare::<B>(map, forward, &[gradient], device, default_dtype::<B>(device))
}

fn prepare<B: ConvkitBackend>(
    map: KernelMap,
    forward: Op,
    gradients: &[Op],
    device: &B::Device,
    dtype: DType,
) -> Result<Sites, SparseError> {
    let gradients = if B::ad_enabled(device) { gradients } else { &[] };
    for op in std::iter::once(&forward).chain(gradients) {
        Runner::<B>::kernels().upload_maps(op, device, dtype).map_err(device_error)?;
    }
    Ok(map.output_sites().expect("a layer's map joins two sets of sites").clone())
}
