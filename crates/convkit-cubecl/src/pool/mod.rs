//! Dense pooling. Each unit owns its result, so the gradient is a gather.

mod max;
mod max_grad;

pub(crate) use max::MaxPlan;
pub(crate) use max_grad::MaxGradPlan;
