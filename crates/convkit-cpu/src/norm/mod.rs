//! Normalisation, with a residual and an activation.
//!
//! Nothing is kept between the passes but the moments: the activation's argument is computed again.
//! `whole_sets` takes sets that fit the cache, `sectioned` cuts up larger ones and rows of features,
//! `columns` takes norms over the channels, and `set_lanes` gives each lane a tiny set of its own.

mod chained;
mod columns;
mod factor;
mod own_moments;
mod sectioned;
mod select;
mod set_lanes;
mod shares;
mod totals;
mod whole_sets;

pub(crate) use factor::norm_factor;
pub(crate) use own_moments::plan_by_own_moments;
pub(crate) use select::{plan, plan_grad, plan_moments};
