//! Dense convolution.
//!
//! The forward pass and the input gradient are the same `correlation`. A task copies the
//! zero-padded block of the source that it needs into a `slab`, and microkernels read windows from
//! it through offset tables, so no column matrix exists. `winograd` is the other algorithm, and
//! `select` picks the kernel. Each stores its sums through the same `epilogue`.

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
mod select;
mod slab;
mod weight_grad;
mod winograd;

pub use cost::{CHOICES, cost_terms};
pub(crate) use select::{plan, plan_weight_grad};
