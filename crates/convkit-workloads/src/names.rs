//! The names that conformance cases and benchmark files give to options.

use anyhow::{Result, bail};
use convkit_geometry::Activation;
use convkit_geometry::resample::InterpolateMode;

/// No name means no activation. A leaky ReLU has the slope 0.125.
pub fn activation_named(name: Option<&str>) -> Result<Activation> {
    Ok(match name.unwrap_or("identity") {
        "identity" => Activation::Identity,
        "relu" => Activation::Relu,
        "relu6" => Activation::Relu6,
        "leaky_relu" => Activation::LeakyRelu(0.125),
        "silu" => Activation::Silu,
        "gelu" => Activation::Gelu,
        "hard_swish" => Activation::HardSwish,
        "sigmoid" => Activation::Sigmoid,
        "tanh" => Activation::Tanh,
        other => bail!("unknown activation {other:?}"),
    })
}

/// The mode of a resize.
pub fn interpolate_mode_named(name: &str) -> Result<InterpolateMode> {
    Ok(match name {
        "nearest" => InterpolateMode::Nearest,
        "nearest_exact" => InterpolateMode::NearestExact,
        "linear" => InterpolateMode::Linear,
        other => bail!("unknown resize mode {other:?}"),
    })
}
