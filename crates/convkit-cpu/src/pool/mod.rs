//! The max pool.
//!
//! With a small stride, the forward pass takes neighbouring windows at once. Otherwise it puts one
//! plane in each lane. The backward pass adds each window's gradient at its saved index.

mod channel_lanes;
mod max_grad;
mod pieces;
mod position_lanes;
mod positions;
mod select;
mod taps;

pub(crate) use max_grad::plan_max_grad;
pub use positions::{add_at_positions, positions_of_taps};
pub(crate) use select::plan_max;
