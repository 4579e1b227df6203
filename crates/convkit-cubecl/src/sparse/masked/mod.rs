//! Sparse convolution as a masked implicit GEMM.
//!
//! A row's *mask* is the set of taps at which it has a neighbour. Rows with like masks share a tile.
//! For each tap in any of their masks, a cube gathers the tile's neighbours into shared memory, with
//! zeros for the absent ones, and multiplies them by that tap's matrix. Each row is written once.

mod kernel;
mod plan;
mod staging;
mod table;

pub(super) use plan::MaskedPlan;
