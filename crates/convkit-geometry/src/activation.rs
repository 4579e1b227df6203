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
