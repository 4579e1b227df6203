//! The gradient of an activation's argument.

use std::fmt;

use super::function::Activation;
use crate::operator::{NoGradient, Operator, Output, Spec};
use crate::slots;

/// `grad` times the activation's derivative at `argument`.
#[derive(Clone, Debug)]
pub struct ActivationGrad {
    /// Whose derivative it takes.
    pub activation: Activation,
    /// Of both inputs and of the output.
    pub spec: Spec,
}

slots! {
    /// The inputs of [`ActivationGrad`].
    ActivationGradInputs<T> {
        /// What the activation was applied to.
        argument: T,
        /// The gradient of its value.
        grad: T,
    }
}

impl Operator for ActivationGrad {
    type Inputs<T, I> = ActivationGradInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> ActivationGradInputs<Spec> {
        ActivationGradInputs { argument: self.spec.clone(), grad: self.spec.clone() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.spec.clone() }
    }

    fn gives_zeros(&self) -> bool {
        self.spec.is_empty()
    }
}

impl NoGradient for ActivationGrad {}

impl fmt::Display for ActivationGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward of {:?} on {:?}", self.activation, self.spec.shape)
    }
}
