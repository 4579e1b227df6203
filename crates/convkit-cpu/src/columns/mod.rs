//! Unfold and fold.
//!
//! A task owns a block of the result that is contiguous and fits the cache. It zeroes the block, and
//! then copies or adds one row for each tap and each row of windows, so padding costs nothing.
//! Under a stride of 4 or more, as for patches, four neighbouring taps move as one transposed tile.

mod common;
mod counts;
mod fold;
mod unfold;

pub(crate) use fold::plan_fold;
pub(crate) use unfold::plan_unfold;
