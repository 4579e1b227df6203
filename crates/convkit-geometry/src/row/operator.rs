//! The row convolution operators.

use std::fmt;

use super::geometry::RowGeometry;
use crate::activation::Activation;
use crate::operator::{Differentiable, Gradient, NoGradient, Operator, Output, Runs, Spec, Wanted};
use crate::slots;

/// A row convolution, with its bias and activation.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its shapes and options.
    pub geometry: RowGeometry,
    /// Whether it has a bias.
    pub bias: bool,
}

slots! {
    /// The inputs of [`Row`].
    RowInputs<T> {
        /// Sequences, in the geometry's layout.
        input: T,
        /// `[channels, 1, taps]`.
        weight: T,
        /// `[channels]`.
        bias: Option<T>,
    }
}

slots! {
    /// What [`Row`] keeps for its backward pass.
    RowSaved<T> {
        /// Every gradient may read it.
        weight: T,
        /// If [`RowGrad::reads_input`].
        input: Option<T>,
        /// With the input, to compute the activation's argument again.
        bias: Option<T>,
    }
}

impl Row {
    fn grad(&self, wanted: &RowInputs<bool>) -> RowGrad {
        let parameters = wanted.weight || wanted.bias == Some(true);
        let wanted = Wanted { input: wanted.input, parameters };
        RowGrad { geometry: self.geometry.clone(), bias: self.bias, wanted }
    }
}

impl Operator for Row {
    type Inputs<T, I> = RowInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> RowInputs<Spec> {
        RowInputs {
            input: input_spec(&self.geometry),
            weight: weight_spec(&self.geometry),
            bias: self.bias.then(|| Spec::per_channel(self.geometry.channels())),
        }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: output_spec(&self.geometry) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.batch() == 0
    }
}

impl Differentiable for Row {
    type Saved<T, I> = RowSaved<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(
        &self,
        wanted: &RowInputs<bool>,
        inputs: RowInputs<T>,
        _: Output<T>,
    ) -> RowSaved<T> {
        let reads_input = self.grad(wanted).reads_input();
        RowSaved {
            weight: inputs.weight,
            input: reads_input.then_some(inputs.input),
            bias: inputs.bias.filter(|_| reads_input),
        }
    }
}

impl<E: Runs<RowGrad>> Gradient<E> for Row {
    fn backward(
        &self,
        engine: &E,
        wanted: &RowInputs<bool>,
        RowSaved { weight, input, bias }: RowSaved<E::Float>,
        grad: E::Float,
    ) -> RowInputs<Option<E::Float>> {
        let grads = engine.run(self.grad(wanted), RowGradInputs { grad, weight, input, bias });
        let bias = self.bias.then_some(grads.bias);
        RowInputs { input: grads.input, weight: grads.weight, bias }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Forward of {}", self.geometry)
    }
}

/// All the gradients of a [`Row`], in one pass.
#[derive(Clone, Debug)]
pub struct RowGrad {
    /// Of the convolution.
    pub geometry: RowGeometry,
    /// Whether the convolution has a bias.
    pub bias: bool,
    /// Which to compute. The parameters are the weight and a bias, whether or not there is one.
    pub wanted: Wanted,
}

slots! {
    /// The inputs of [`RowGrad`].
    RowGradInputs<T> {
        /// The gradient of the convolution's output.
        grad: T,
        /// The convolution's weight.
        weight: T,
        /// Its input, if [`RowGrad::reads_input`].
        input: Option<T>,
        /// Its bias, if it has one and the input is read.
        bias: Option<T>,
    }
}

slots! {
    /// The outputs of [`RowGrad`]: the gradients that are wanted.
    RowGrads<T> {
        /// Of the input.
        input: Option<T>,
        /// Of the weight.
        weight: Option<T>,
        /// Of the bias.
        bias: Option<T>,
    }
}

impl RowGrad {
    /// Whether it needs the input: for the weight's gradient, or for the activation's argument.
    pub fn reads_input(&self) -> bool {
        self.wanted.parameters || self.geometry.activation() != Activation::Identity
    }
}

impl Operator for RowGrad {
    type Inputs<T, I> = RowGradInputs<T>;
    type Outputs<T, I> = RowGrads<T>;

    fn inputs(&self) -> RowGradInputs<Spec> {
        let reads_bias = self.bias && self.reads_input();
        RowGradInputs {
            grad: output_spec(&self.geometry),
            weight: weight_spec(&self.geometry),
            input: self.reads_input().then(|| input_spec(&self.geometry)),
            bias: reads_bias.then(|| Spec::per_channel(self.geometry.channels())),
        }
    }

    fn outputs(&self) -> RowGrads<Spec> {
        RowGrads {
            input: self.wanted.input.then(|| input_spec(&self.geometry)),
            weight: self.wanted.parameters.then(|| weight_spec(&self.geometry)),
            bias: self.wanted.parameters.then(|| Spec::per_channel(self.geometry.channels())),
        }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.batch() == 0
    }
}

impl NoGradient for RowGrad {}

impl fmt::Display for RowGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward of {}", self.geometry)
    }
}

fn input_spec(geometry: &RowGeometry) -> Spec {
    sequences(geometry, geometry.input_shape())
}

fn output_spec(geometry: &RowGeometry) -> Spec {
    sequences(geometry, geometry.output_shape())
}

fn weight_spec(geometry: &RowGeometry) -> Spec {
    Spec::channels_first([geometry.channels(), 1, geometry.time().kernel], 1)
}

fn sequences(geometry: &RowGeometry, shape: Vec<usize>) -> Spec {
    if geometry.channels_first() {
        Spec::channels_first(shape, 1)
    } else {
        Spec::channels_last(shape)
    }
}
