//! Norms over the channels of planes that are at least a few vectors long.
//!
//! An item is a matrix with a row for each channel, and each set is one of its columns. A task takes
//! a strip of columns that fits the second-level cache, and fetches the next during its last pass.

mod backward;
mod forward;
mod moments;
mod strips;

pub(super) use backward::plan_grad;
pub(super) use forward::plan;
pub(super) use moments::plan_moments;
pub(super) use strips::{NAME, fits};
