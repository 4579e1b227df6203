//! Row convolution: each channel is filtered along time by its own kernel.

mod geometry;
mod operator;

pub use geometry::{RowGeometry, RowRequest};
pub use operator::{Row, RowGrad, RowGradInputs, RowGrads, RowInputs, RowSaved};
