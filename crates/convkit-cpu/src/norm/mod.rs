//! Normalisation, with a residual and an activation.
//!
//! Nothing is kept between the passes but the moments: the activation's argument is computed again.
//! `sectioned` runs along long planes or rows, and `set_lanes` gives each lane a set of its own.

mod factor;
mod sectioned;
mod select;
mod set_lanes;

pub(crate) use factor::norm_factor;
pub(crate) use select::{plan, plan_grad, plan_moments};
