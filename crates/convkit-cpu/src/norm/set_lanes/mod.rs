//! Norms of small planes, and norms over the channels: each lane of a vector holds another set.
//!
//! A set's sums are then plain additions of vectors, and its mean and variance are one load, however
//! few values it has. Sets whose values are neighbours in memory are transposed on the way in and out.

mod backward;
mod forward;
mod moments;
mod standardise;
mod strips;

pub(super) use backward::plan_grad;
pub(super) use forward::plan;
pub(super) use moments::plan_moments;
pub(super) use strips::{NAME, fits};
