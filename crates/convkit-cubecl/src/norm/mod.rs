//! Normalisation with an activation, in at most two launches each way.
//!
//! A *set* is the values that share a mean. There are two kinds of kernel, and the layer's options
//! and rank choose between them:
//!
//! - `cells`, where a set spans positions or rows, and may be as long as the tensor;
//! - `positions`, where a set is some channels of one position.
//!
//! WebGPU binds seven tensors to a launch. So where the second launch would need more, the first
//! copies gamma and beta into the scratch that both use.
//!
//! A variance that overflows becomes NaN. As infinity, it would scale every value to 0 in silence.

mod cells;
mod formulas;
mod given;
mod gradient_sums;
mod plans;
mod positions;

pub(crate) use plans::{MomentsPlan, NormGradPlan, NormPlan, OwnMomentsPlan};
