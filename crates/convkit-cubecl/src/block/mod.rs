//! The matrix product of one cube, which dense and sparse convolutions share.
//!
//! A cube computes a tile of sums in stages. In each stage, a [`Stage`] copies a [`Panel`] of each
//! operand into shared memory, and the [`Accumulator`] multiplies the two. The next panels are
//! fetched into registers meanwhile. Kernels differ only in where a panel's positions come from.

mod accumulator;
mod blocking;
mod machine;
mod panel;
mod search;
mod stage;
mod staging;
mod totals;

pub(crate) use accumulator::{Accumulator, Items, item_start};
pub(crate) use blocking::{Blocking, Side, Terms};
pub(crate) use machine::Machine;
pub(crate) use panel::{Loader, Panel, Source, shared_panel};
pub(crate) use search::{balanced, cheapest, halvings};
pub(crate) use stage::{ABSENT, Stage};
pub(crate) use staging::Staging;
