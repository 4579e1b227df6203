//! Norms whose sets fit the second-level cache: a task takes one whole set at a time.
//!
//! Its second pass over a set reads from the cache, and meanwhile fetches the next set. So the
//! moments and the gradients each read the tensors from memory once.

mod backward;
mod forward;
mod moments;
mod sets;

pub(super) use backward::plan_grad;
pub(super) use forward::plan;
pub(super) use moments::plan_moments;
pub(super) use sets::{NAME, fits};
