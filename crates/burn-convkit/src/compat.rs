//! What Burn 0.21 does in one way and Burn 0.22 in another. Each front has its own file of this name.

use burn::nn::BatchNorm;
use burn::prelude::*;
use burn::tensor::{DType, get_device_settings};

/// The type of the floats that `device` makes unless it is told another.
pub(crate) fn default_dtype<B: Backend>(device: &B::Device) -> DType {
    get_device_settings::<B>(device).float_dtype.into()
}

/// Whether the layer is to keep its running moments in training. This Burn cannot freeze a layer.
pub(crate) fn is_frozen<B: Backend>(_: &BatchNorm<B>) -> bool {
    false
}

/// Moves the moments of the latest training step into the module's running ones.
pub(crate) fn settle_moments<B: Backend>(module: &impl Module<B>) {
    drop(module.clone().into_record());
}
