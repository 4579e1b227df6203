//! Correlation of each channel by itself, with the channels across the lanes.
//!
//! A block of the source is transposed into a padded box of vectors. No lane is then wasted, whatever
//! the size of a plane, and a tap is a constant offset, whatever the stride and the dilation.

mod correlate;
mod padded;
mod weight_grad;

pub(super) use correlate::plan;
pub(super) use padded::{NAME, blocking};
pub(super) use weight_grad::plan_weight_grad;
