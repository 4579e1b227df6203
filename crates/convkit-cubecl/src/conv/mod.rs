//! Dense convolution: each pass directly, or by Winograd's algorithm.

mod as_product;
mod direct;
mod plan;
mod winograd;

pub use plan::CHOICES;
pub(crate) use plan::{ConvPlan, WeightGradPlan};
