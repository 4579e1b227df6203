//! What an operator may apply to its result while that is still in the cache.

use serde::{Deserialize, Serialize};

/// A function of each value that an operator applies itself, which saves passes over memory.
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
        }
    }
}

/// Whether the derivative at the activation's value is the same as at its argument. The backward
/// pass can then read the output, and the argument need not be kept.
pub(crate) fn output_gives_slope(activation: Activation) -> bool {
    match activation {
        Activation::Identity | Activation::Relu => true,
        Activation::LeakyRelu(slope) => slope > 0.0,
        Activation::Silu => false,
    }
}
