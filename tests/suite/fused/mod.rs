//! A convolution that adds a residual and applies an activation in its last pass.

mod errors;
mod graph;
mod problem;
mod unit;
mod values;
