//! Dense pooling.
//!
//! The forward pass puts one plane in each lane, so it fills its vectors whatever the stride and
//! however small the planes are. The backward pass adds each window's gradient at its saved index.

mod max;
mod max_grad;
mod pieces;

pub(crate) use max::plan_max;
pub(crate) use max_grad::plan_max_grad;
