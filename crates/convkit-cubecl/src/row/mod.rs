//! Row convolution: by the sliding kernels, or where they decline by gathering each term.

mod ending;
mod filter;
mod gather;
mod lengths;
mod plan;

pub(crate) use plan::{RowGradPlan, RowPlan};
