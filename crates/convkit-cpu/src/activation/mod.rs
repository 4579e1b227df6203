//! Activations, alone or in the last pass of another kernel.

mod alone;
pub(crate) mod formula;

pub(crate) use alone::{plan, plan_grad};
pub(crate) use formula::{Formula, activate, chain, with_formula};
