//! Structs of operands that several operators share.

use super::named::Operands;
use super::slots::Slots;
use crate::slots;

slots! {
    /// One input.
    Input<T> {
        /// What the operator reads.
        input: T,
    }
}

slots! {
    /// One output.
    Output<T> {
        /// What the operator computes.
        output: T,
    }
}

slots! {
    /// The inputs of an operator that computes a gradient of another.
    InputAndGrad<T> {
        /// The other operator's input.
        input: T,
        /// The gradient of its output.
        grad: T,
    }
}

slots! {
    /// What a weight's gradient keeps for its own backward pass.
    WeightGradSaved<T> {
        /// For the gradient of `grad`.
        input: Option<T>,
        /// For the gradient of `input`.
        grad: Option<T>,
    }
}

impl<T> WeightGradSaved<T> {
    /// Each factor of a product is needed only for the other one's gradient.
    pub fn of(wanted: &InputAndGrad<bool>, inputs: InputAndGrad<T>) -> Self {
        Self {
            input: wanted.grad.then_some(inputs.input),
            grad: wanted.input.then_some(inputs.grad),
        }
    }
}

/// What a linear operator saves for its backward pass.
#[derive(Clone, Copy, Debug)]
pub struct Nothing;

impl<T, I> Slots<T, I> for Nothing {
    fn into_named(self) -> Operands<T, I> {
        Operands::default()
    }

    fn from_named(_: Operands<T, I>) -> Self {
        Self
    }
}

/// What a backward pass computes that gives all of a layer's gradients at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wanted {
    /// The input's gradient.
    pub input: bool,
    /// The gradients of both parameters.
    pub parameters: bool,
}
