//! The sparse convolution operators.

use std::fmt;

use super::map::Map;
use crate::channel_sum::ChannelSum;
use crate::conv::{Pass, weight_grad_inputs};
use crate::operator::{
    Differentiable, Gradient, Input, InputAndGrad, Operator, Output, Runs, Spec, WeightGradSaved,
};
use crate::slots;

/// The shape of a sparse convolution.
#[derive(Clone, Debug)]
pub struct SparseGeometry {
    /// Which rows each tap joins.
    pub map: Map,
    /// Channels of an input row. There is at least one.
    pub inputs: usize,
    /// Channels of an output row. There is at least one.
    pub outputs: usize,
}

impl SparseGeometry {
    /// What `pass` computes. The weight is `[taps, inputs, outputs]`.
    pub fn result_spec(&self, pass: Pass) -> Spec {
        Spec::channels_last(match pass {
            Pass::Forward => vec![self.map.output_rows(), self.outputs],
            Pass::InputGrad => vec![self.map.input_rows(), self.inputs],
            Pass::WeightGrad => vec![self.map.tap_count(), self.inputs, self.outputs],
        })
    }
}

/// For each pair of the map, adds the input row times its tap's matrix to the output row.
#[derive(Clone, Debug)]
pub struct SparseConv {
    /// Of the convolution itself, even if this is its transpose.
    pub geometry: SparseGeometry,
    /// Whether this is the input's gradient, which takes the pairs and the matrices the other way.
    pub transposed: bool,
    /// Whether it has a bias.
    pub bias: bool,
}

slots! {
    /// The inputs of [`SparseConv`].
    SparseConvInputs<T> {
        /// `[rows, channels]`.
        input: T,
        /// `[taps, inputs, outputs]`.
        weight: T,
        /// One value for each channel of the output.
        bias: Option<T>,
    }
}

slots! {
    /// What [`SparseConv`] keeps for its backward pass.
    SparseConvSaved<T> {
        /// For the weight's gradient.
        input: Option<T>,
        /// For the input's gradient.
        weight: Option<T>,
    }
}

impl SparseConv {
    /// The pass that gives its output.
    pub fn pass(&self) -> Pass {
        Pass::of_output(self.transposed)
    }

    fn output(&self) -> Spec {
        self.geometry.result_spec(self.pass())
    }
}

impl Operator for SparseConv {
    type Inputs<T, I> = SparseConvInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> SparseConvInputs<Spec> {
        SparseConvInputs {
            input: self.geometry.result_spec(Pass::of_output(!self.transposed)),
            weight: self.geometry.result_spec(Pass::WeightGrad),
            bias: self.bias.then(|| Spec::per_channel(self.output().channels())),
        }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.output() }
    }

    /// With no pairs but a bias, every row is still the bias.
    fn gives_zeros(&self) -> bool {
        self.geometry.map.pair_count() == 0 && (!self.bias || self.output().is_empty())
    }
}

impl Differentiable for SparseConv {
    type Saved<T, I> = SparseConvSaved<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(
        &self,
        wanted: &SparseConvInputs<bool>,
        inputs: SparseConvInputs<T>,
        _: Output<T>,
    ) -> SparseConvSaved<T> {
        SparseConvSaved {
            input: wanted.weight.then_some(inputs.input),
            weight: wanted.input.then_some(inputs.weight),
        }
    }
}

impl<E: Runs<SparseConv> + Runs<SparseWeightGrad> + Runs<ChannelSum>> Gradient<E> for SparseConv {
    fn backward(
        &self,
        engine: &E,
        wanted: &SparseConvInputs<bool>,
        saved: SparseConvSaved<E::Float>,
        grad: E::Float,
    ) -> SparseConvInputs<Option<E::Float>> {
        let input_grad =
            |weight| convolve(engine, &self.geometry, !self.transposed, grad.clone(), weight);
        let weight_grad = |input| {
            let inputs = weight_grad_inputs(self.transposed, input, grad.clone());
            engine.run(SparseWeightGrad { geometry: self.geometry.clone() }, inputs).output
        };
        let bias_grad = || {
            engine.run(ChannelSum { input: self.output() }, Input { input: grad.clone() }).output
        };
        SparseConvInputs {
            input: saved.weight.map(input_grad),
            weight: saved.input.map(weight_grad),
            bias: wanted.bias.map(|wanted| wanted.then(bias_grad)),
        }
    }
}

impl fmt::Display for SparseConv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {:?}", self.pass(), self.geometry.map)
    }
}

/// The gradient of a sparse convolution's weight.
#[derive(Clone, Debug)]
pub struct SparseWeightGrad {
    /// Of the convolution.
    pub geometry: SparseGeometry,
}

impl Operator for SparseWeightGrad {
    type Inputs<T, I> = InputAndGrad<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> InputAndGrad<Spec> {
        InputAndGrad {
            input: self.geometry.result_spec(Pass::InputGrad),
            grad: self.geometry.result_spec(Pass::Forward),
        }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.result_spec(Pass::WeightGrad) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.map.pair_count() == 0
    }
}

impl Differentiable for SparseWeightGrad {
    type Saved<T, I> = WeightGradSaved<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(
        &self,
        wanted: &InputAndGrad<bool>,
        inputs: InputAndGrad<T>,
        _: Output<T>,
    ) -> WeightGradSaved<T> {
        WeightGradSaved::of(wanted, inputs)
    }
}

impl<E: Runs<SparseConv>> Gradient<E> for SparseWeightGrad {
    fn backward(
        &self,
        engine: &E,
        _: &InputAndGrad<bool>,
        saved: WeightGradSaved<E::Float>,
        grad: E::Float,
    ) -> InputAndGrad<Option<E::Float>> {
        let by_grad =
            |transposed, rows| convolve(engine, &self.geometry, transposed, rows, grad.clone());
        InputAndGrad {
            input: saved.grad.map(|factor| by_grad(true, factor)),
            grad: saved.input.map(|factor| by_grad(false, factor)),
        }
    }
}

impl fmt::Display for SparseWeightGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WeightGrad of {:?}", self.geometry.map)
    }
}

/// Runs a convolution without a bias.
fn convolve<E: Runs<SparseConv>>(
    engine: &E,
    geometry: &SparseGeometry,
    transposed: bool,
    input: E::Float,
    weight: E::Float,
) -> E::Float {
    let operator = SparseConv { geometry: geometry.clone(), transposed, bias: false };
    engine.run(operator, SparseConvInputs { input, weight, bias: None }).output
}
