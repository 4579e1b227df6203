//! An activation alone, and the gradient of its argument.

use std::fmt;

use super::function::{Activation, output_gives_slope};
use crate::operator::{Differentiable, Gradient, Input, NoGradient, Operator, Output, Runs, Spec};
use crate::slots;

/// The activation of each value.
#[derive(Clone, Debug)]
pub struct Activate {
    /// What it applies.
    pub activation: Activation,
    /// Of the input and of the output.
    pub spec: Spec,
}

slots! {
    /// What [`Activate`] keeps for its backward pass.
    Argument<T> {
        /// The input, or the output where that will do: the next layer keeps that one anyway.
        argument: T,
    }
}

impl Operator for Activate {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.spec.clone() }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.spec.clone() }
    }

    fn gives_zeros(&self) -> bool {
        self.spec.is_empty()
    }
}

impl Differentiable for Activate {
    type Saved<T, I> = Argument<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(&self, _: &Input<bool>, inputs: Input<T>, outputs: Output<T>) -> Argument<T> {
        let argument =
            if output_gives_slope(self.activation) { outputs.output } else { inputs.input };
        Argument { argument }
    }
}

impl<E: Runs<ActivationGrad>> Gradient<E> for Activate {
    fn backward(
        &self,
        engine: &E,
        _: &Input<bool>,
        Argument { argument }: Argument<E::Float>,
        grad: E::Float,
    ) -> Input<Option<E::Float>> {
        let derivative = ActivationGrad { activation: self.activation, spec: self.spec.clone() };
        let inputs = ActivationGradInputs { argument, grad };
        Input { input: Some(engine.run(derivative, inputs).output) }
    }
}

impl fmt::Display for Activate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Forward of {:?} on {:?}", self.activation, self.spec.shape)
    }
}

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
