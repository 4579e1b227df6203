//! How an operator states its gradient rule, in terms of other operators.

use super::describe::Operator;
use super::slots::Slots;

/// Whatever a gradient rule runs on: a Burn backend, or a stand-in in a test.
pub trait Engine {
    /// A tensor of floats.
    type Float: Clone;
    /// A tensor of indices.
    type Index;
}

/// An [`Engine`] that can run operator `O`.
pub trait Runs<O: Operator>: Engine {
    /// The outputs of `operator`.
    fn run(
        &self,
        operator: O,
        inputs: O::Inputs<Self::Float, Self::Index>,
    ) -> O::Outputs<Self::Float, Self::Index>;
}

/// What an operator keeps of its forward pass for its backward pass.
pub trait Differentiable: Operator {
    /// The operands that the backward pass reads.
    type Saved<T, I>: Slots<T, I>;

    /// This operator, with any further outputs that only its backward pass needs.
    fn for_training(&self) -> Self;

    /// Picks what the gradients of the `wanted` inputs depend on, from the operands of
    /// [`Self::for_training`]. The rest can be freed.
    fn save<T, I>(
        &self,
        wanted: &Self::Inputs<bool, ()>,
        inputs: Self::Inputs<T, I>,
        outputs: Self::Outputs<T, I>,
    ) -> Self::Saved<T, I>;
}

/// The gradient rule, on any engine that runs the operators which it is made of.
pub trait Gradient<E: Engine>: Differentiable {
    /// The gradient of at least each `wanted` input, given the `grad` of the first output.
    fn backward(
        &self,
        engine: &E,
        wanted: &Self::Inputs<bool, ()>,
        saved: Self::Saved<E::Float, E::Index>,
        grad: E::Float,
    ) -> Self::Inputs<Option<E::Float>, ()>;
}

/// An operator whose outputs are constants to autodiff: it is part of another one's rule.
pub trait NoGradient: Operator {}
