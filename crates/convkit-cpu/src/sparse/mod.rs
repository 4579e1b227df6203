//! Sparse pooling and convolution, with channels across the lanes.
//!
//! Every task owns its result rows and gathers their sources; gradients gather along the reversed
//! map. So there are no atomics, sums have a fixed order, and an absent neighbour costs nothing.

mod conv;
mod max;
mod pooling;
mod sum;
mod weight_grad;

pub(crate) use conv::plan_conv;
pub(crate) use max::{plan_max, plan_max_grad};
pub(crate) use sum::plan_sum;
pub(crate) use weight_grad::plan_weight_grad;
