//! The weight gradient of a direct convolution: the forward product with windows and taps swapped.
//!
//! A task owns some source channels, some result channels and one split of the blocks.

mod channel_lanes;
mod position_lanes;
mod schedule;

pub(super) use channel_lanes::by_channel_lanes;
pub(super) use position_lanes::by_position_lanes;
