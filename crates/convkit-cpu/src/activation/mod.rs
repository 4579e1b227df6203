//! Activations, which other kernels apply in their last pass, and their gradient.

pub(crate) mod formula;
mod grad;

pub(crate) use formula::{Formula, activate, chain, with_formula};
pub(crate) use grad::plan_grad;
