//! Sparse pooling and convolution, with channels across the lanes.
//!
//! Every task owns its result rows and gathers their sources; gradients gather along the reversed
//! map. So there are no atomics, sums have a fixed order, and an absent neighbour costs nothing.

pub(crate) mod conv;
pub(crate) mod pool;
