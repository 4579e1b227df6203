//! A matrix times the windows of an image, without unfolding it: an implicit GEMM.
//!
//! Winograd's matrix products are this one [`Product`]. So is any pass of a convolution whose sums are
//! too long for the [halo](crate::halo) kernels.

mod layout;
mod plan;
mod tiled;
mod view;

pub(crate) use layout::{Contiguous, GroupPitches, Phases, Product, Walk};
pub(crate) use plan::ProductPlan;
