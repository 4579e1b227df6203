//! A correlation as a matrix product, with neighbouring cells across the lanes.
//!
//! The cells of the whole batch are one long row, so no lane is wasted however small a plane is. A
//! task unfolds a block of them into a `panel` in the second-level cache, and multiplies that by the
//! weights, which a forward pass reads where they lie. Meanwhile it fetches all that it needs next.

mod panel;
mod plan;
mod schedule;
mod store;
mod terms;
mod tile;
mod weight_grad;
mod weights;
mod worker;

pub(super) use plan::{NAME, plan};
pub(super) use schedule::fits;
pub(super) use weight_grad::plan_weight_grad;
