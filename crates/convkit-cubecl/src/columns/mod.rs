//! Unfold and fold. Each unit owns its results, so a fold is a gather.

mod fold;
mod unfold;

pub(crate) use fold::FoldPlan;
pub(crate) use unfold::UnfoldPlan;
