//! Sparse pooling and convolution.
//!
//! Every unit owns its results and gathers their sources; gradients gather along the reversed map.
//! So there are no atomics, and an absent neighbour costs nothing.

mod conv;
mod lists;
mod max;
mod sum;
mod weight_grad;

pub(crate) use conv::ConvPlan;
pub(crate) use max::{MaxGradPlan, MaxPlan};
pub(crate) use sum::SumPlan;
pub(crate) use weight_grad::WeightGradPlan;
