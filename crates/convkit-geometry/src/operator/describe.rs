//! What every operator states.

use std::fmt::{Debug, Display};

use super::slots::Slots;
use super::spec::Spec;

/// One computation with valid shapes. No method has a default, so nothing is left unsaid.
pub trait Operator: Clone + Debug + Display + Send + Sync + 'static {
    /// What it reads. The first holds floats of [`Kind::Element`](super::Kind::Element).
    type Inputs<T, I>: Slots<T, I>;
    /// What it computes. Only the first can have a gradient; any others serve the backward pass.
    type Outputs<T, I>: Slots<T, I>;

    /// The spec of each input.
    fn inputs(&self) -> Self::Inputs<Spec, Spec>;

    /// The spec of each output.
    fn outputs(&self) -> Self::Outputs<Spec, Spec>;

    /// Whether there is nothing to sum, so that every output is zero or empty. No kernel runs then.
    fn gives_zeros(&self) -> bool;
}
