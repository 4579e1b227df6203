//! What kernels share whose lanes are neighbouring results of a pool or a resize.
//!
//! With a small stride, the inputs of a vector of results lie within a few vectors. One permute of two
//! such vectors fetches a term for every lane. The permutes are worked out once, and serve every row.

mod lines;
mod steps;

pub(crate) use lines::{Lines, Terms};
pub(crate) use steps::{Step, Steps, pair_at, pairs_at};
