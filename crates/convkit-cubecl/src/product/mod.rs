//! A matrix times the windows of an image, without unfolding it: an implicit GEMM.
//!
//! All three passes of a convolution are this one [`Product`], and so are Winograd's matrix products.

mod layout;
mod narrow;
mod plan;
mod tiled;
mod view;

pub(crate) use layout::{Contiguous, GroupPitches, Phases, Product, Walk};
pub(crate) use plan::ProductPlan;
