//! Dense convolution: each pass as one implicit GEMM, or by Winograd's algorithm.

mod direct;
mod plan;
mod winograd;

pub use plan::CHOICES;
pub(crate) use plan::{ConvPlan, WeightGradPlan};
