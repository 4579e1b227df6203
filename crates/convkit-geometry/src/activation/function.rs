//! What an operator may apply to its result while that is still in the cache.

use serde::{Deserialize, Serialize};

/// A function of each value. An operator that applies it itself saves passes over memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Activation {
    /// `x`.
    #[default]
    Identity,
    /// `max(x, 0)`.
    Relu,
    /// `x`, times this slope where it is negative.
    LeakyRelu(f64),
    /// `x / (1 + exp(-x))`.
    Silu,
    /// `min(max(x, 0), 6)`.
    Relu6,
    /// `x * (1 + erf(x / sqrt(2))) / 2`: the exact form, not the approximation by tanh.
    Gelu,
    /// `x * relu6(x + 3) / 6`.
    HardSwish,
    /// `1 / (1 + exp(-x))`.
    Sigmoid,
    /// `tanh(x)`.
    Tanh,
}

/// An [`Activation`] without its parameter, as kernels match on it.
///
/// It is exhaustive, so a new activation does not compile until every kernel has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is the activation of its name")]
pub enum Function {
    Identity,
    Relu,
    LeakyRelu,
    Silu,
    Relu6,
    Gelu,
    HardSwish,
    Sigmoid,
    Tanh,
}

impl Function {
    /// The function of `activation`, and its slope below zero if it takes one.
    #[inline]
    pub fn and_slope(activation: Activation) -> (Self, f64) {
        match activation {
            Activation::Identity => (Self::Identity, 0.0),
            Activation::Relu => (Self::Relu, 0.0),
            Activation::LeakyRelu(slope) => (Self::LeakyRelu, slope),
            Activation::Silu => (Self::Silu, 0.0),
            Activation::Relu6 => (Self::Relu6, 0.0),
            Activation::Gelu => (Self::Gelu, 0.0),
            Activation::HardSwish => (Self::HardSwish, 0.0),
            Activation::Sigmoid => (Self::Sigmoid, 0.0),
            Activation::Tanh => (Self::Tanh, 0.0),
        }
    }
}

/// Whether the derivative at the activation's value is the same as at its argument. The backward
/// pass can then read the output, and the argument need not be kept.
pub(crate) fn output_gives_slope(activation: Activation) -> bool {
    match activation {
        Activation::Identity | Activation::Relu | Activation::Relu6 => true,
        Activation::LeakyRelu(slope) => slope > 0.0,
        Activation::Silu
        | Activation::Gelu
        | Activation::HardSwish
        | Activation::Sigmoid
        | Activation::Tanh => false,
    }
}
