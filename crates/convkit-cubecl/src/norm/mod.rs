//! Normalisation with an activation.
//!
//! A cell is what shares a mean and a gamma: a channel, or for groups a channel of one item. Long
//! sums are taken for each cell, and small kernels combine cells. A norm over the channels has no
//! cells, and has its own kernels in `positions`.
//!
//! A variance that overflows becomes NaN. As infinity, it would scale every value to 0 in silence.

mod backward;
mod by_sets;
mod cells;
mod forward;
mod moments;
mod own_moments;
mod positions;

pub(crate) use backward::NormGradPlan;
pub(crate) use by_sets::BySets;
pub(crate) use forward::NormPlan;
pub(crate) use moments::MomentsPlan;
pub(crate) use own_moments::OwnMomentsPlan;
