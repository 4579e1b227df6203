//! Correlation of each channel by itself, at stride 1.
//!
//! A task stages some planes of one channel with their padding, and computes a band of rows at a
//! time. A tile of the band is one vector wide.

mod plan;
mod tile;

pub(super) use plan::{NAME, plan, task_planes};
