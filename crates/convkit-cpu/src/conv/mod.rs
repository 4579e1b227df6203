//! Dense convolution.
//!
//! The forward pass and the input gradient are the same `correlation`, and `select` picks its kernel.
//! A task copies the block of the source that it needs into a buffer that fits the cache, so no whole
//! column matrix exists. Each kernel stores its sums through the same `epilogue`.

mod blocking;
mod correlation;
mod cost;
mod depthwise;
mod depthwise_lanes;
mod direct;
mod epilogue;
mod fixed_norm;
mod footprint;
mod gemm;
mod results;
mod select;
mod slab;
mod sources;
mod weight_grad;
mod winograd;

pub use cost::{CHOICES, cost_terms};
pub(crate) use select::{plan, plan_weight_grad};
