//! Norms of large planes, and batch norms of rows of features.
//!
//! The forward pass reads the input twice and the backward pass twice more. Each section is summed in
//! the tensor's type, and the sections in f64.

mod affine;
mod backward;
mod forward;
mod moments;
mod sections;

pub(super) use backward::plan_grad;
pub(super) use forward::plan;
pub(super) use moments::plan_moments;
