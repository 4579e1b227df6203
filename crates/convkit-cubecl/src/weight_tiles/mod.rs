//! A weight's gradient, dense or sparse, as tiles whose long sums are split among cubes.
//!
//! A *job* is one tile: some rows of the weight, times some of its channels at each tap of a window.
//! Each cube leaves the sums of one split of a job in scratch, and a second kernel adds them in order.

mod jobs;
mod tiling;

pub(crate) use jobs::{Batch, Job, Jobs, WeightLayout, store_tile};
pub(crate) use tiling::{Gradient, Tiling, multiply_box, tile_items};
