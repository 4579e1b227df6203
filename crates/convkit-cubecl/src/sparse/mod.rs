//! Sparse pooling and convolution.
//!
//! Every unit owns its results and gathers their sources; gradients gather along the reversed map.
//! So there are no atomics.

mod conv;
mod gather;
mod listed;
mod lists;
mod masked;
mod max;
mod sum;
mod weight_grad;

pub(crate) use conv::ConvPlan;
pub(crate) use max::{MaxGradPlan, MaxPlan};
pub(crate) use sum::SumPlan;
pub(crate) use weight_grad::WeightGradPlan;
