//! Activations, which other operators apply in their last pass.

mod function;
mod operator;

pub(crate) use function::output_gives_slope;
pub use function::{Activation, Function};
pub use operator::{ActivationGrad, ActivationGradInputs};
