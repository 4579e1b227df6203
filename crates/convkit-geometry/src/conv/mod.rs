//! Dense convolution and its transpose.

mod algorithm;
mod geometry;
mod operator;
mod pass;

pub use geometry::{ConvGeometry, ConvRequest};
pub use operator::{Conv, ConvInputs, ConvOutputs, ConvSaved, ConvWeightGrad, Epilogue};
pub use pass::Pass;
pub(crate) use pass::weight_grad_inputs;
