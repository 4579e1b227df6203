//! Row convolution.
//!
//! Neighbouring units take neighbouring elements: vectors of channels in `[time, channels]`, steps
//! in `[channels, time]`. A column is one such vector, or one channel.

mod backward;
mod forward;
mod layout;

pub(crate) use backward::RowGradPlan;
pub(crate) use forward::RowPlan;
