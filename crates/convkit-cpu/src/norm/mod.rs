//! Normalisation with an activation.
//!
//! The forward pass reads the input twice and the backward pass twice more. Nothing is kept between
//! them but the moments: the activation's argument is computed again. Each section is summed in the
//! tensor's type, and the sections in f64.

mod affine;
mod backward;
mod forward;
mod moments;
mod sections;

pub(crate) use backward::plan_grad;
pub(crate) use forward::plan;
pub(crate) use moments::plan_moments;
