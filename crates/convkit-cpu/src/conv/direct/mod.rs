//! The two general kernels of a direct correlation. They share their `plan`, and differ in what the
//! lanes of a vector hold.

mod channel_lanes;
mod method;
mod plan;
mod position_lanes;

pub(super) use channel_lanes::ChannelLanes;
pub(super) use plan::plan;
pub(super) use position_lanes::PositionLanes;
