//! Activations, alone or in the last pass of another operator.

mod function;
mod operator;

pub(crate) use function::output_gives_slope;
pub use function::{Activation, Function};
pub use operator::{Activate, ActivationGrad, ActivationGradInputs, Argument};
