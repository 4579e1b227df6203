//! The convolution operators.

use std::fmt;

use super::geometry::ConvGeometry;
use super::pass::{Pass, weight_grad_inputs};
use crate::activation::{Activation, ActivationGrad, ActivationGradInputs, output_gives_slope};
use crate::channel_sum::ChannelSum;
use crate::norm::{NormGeometry, NormGrad, NormGradInputs, NormGrads, NormInputs};
use crate::operator::{
    Differentiable, Gradient, Input, InputAndGrad, Kind, Operator, Output, Runs, Spec, Wanted,
    WeightGradSaved,
};
use crate::slots;

/// `activation(norm(convolution + bias) + residual)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conv {
    /// Of the convolution itself, even if this is its transpose.
    pub geometry: ConvGeometry,
    /// Whether this is the transpose, which is also the input's gradient.
    pub transposed: bool,
    /// What its last pass does to each sum.
    pub epilogue: Epilogue,
}

/// What a convolution does to each sum before it stores it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Epilogue {
    /// Whether it adds a value for each channel.
    pub bias: bool,
    /// The epsilon of a norm by fixed moments, if it then applies one.
    pub norm: Option<f64>,
    /// Whether it then adds a tensor of the output's shape.
    pub residual: bool,
    /// What it applies last.
    pub activation: Activation,
    /// Whether it also stores what it applied the activation to.
    pub keeps_argument: bool,
}

slots! {
    /// The inputs of [`Conv`].
    ConvInputs<T> {
        /// `[batch, channels, spatial..]`, or without `batch`.
        input: T,
        /// `[outputs, inputs / groups, kernel..]`, of the convolution that is not transposed.
        weight: T,
        /// One value for each channel of the output.
        bias: Option<T>,
        /// Of the norm, for each channel of the output.
        gamma: Option<T>,
        /// As gamma.
        beta: Option<T>,
        /// As gamma. It must be a constant to autodiff.
        mean: Option<T>,
        /// As the mean.
        variance: Option<T>,
        /// Of the output's shape.
        residual: Option<T>,
    }
}

slots! {
    /// The outputs of [`Conv`].
    ConvOutputs<T> {
        /// The result.
        output: T,
        /// The result before the activation.
        argument: Option<T>,
    }
}

slots! {
    /// What [`Conv`] keeps for its backward pass.
    ConvSaved<T> {
        /// For the weight's gradient.
        input: Option<T>,
        /// For the input's gradient.
        weight: Option<T>,
        /// With the input and the weight, to compute the norm's input again.
        bias: Option<T>,
        /// For any gradient that passes through the norm.
        gamma: Option<T>,
        /// As gamma.
        beta: Option<T>,
        /// As gamma.
        mean: Option<T>,
        /// As gamma.
        variance: Option<T>,
        /// For the activation's derivative: its argument, or the output where that will do.
        argument: Option<T>,
    }
}

impl Epilogue {
    /// Whether it does more than add a bias.
    pub fn is_fused(&self) -> bool {
        *self != Self { bias: self.bias, ..Self::default() }
    }
}

impl Conv {
    /// With an epilogue that does nothing.
    pub fn plain(geometry: ConvGeometry, transposed: bool) -> Self {
        Self { geometry, transposed, epilogue: Epilogue::default() }
    }

    /// The pass that gives its output.
    pub fn pass(&self) -> Pass {
        Pass::of_output(self.transposed)
    }

    /// The norm of its epilogue.
    pub fn norm(&self) -> Option<NormGeometry> {
        Some(NormGeometry::fixed(self.output(), self.epilogue.norm?))
    }

    fn output(&self) -> Spec {
        self.geometry.result_spec(self.pass())
    }

    /// The norm's gradient, if it has one and a `wanted` gradient passes through it.
    fn norm_grad(&self, wanted: &ConvInputs<bool>) -> Option<NormGrad> {
        let wanted = Wanted {
            input: wanted.input || wanted.weight || wanted.bias == Some(true),
            parameters: wanted.gamma == Some(true) || wanted.beta == Some(true),
        };
        let geometry = self.norm().filter(|_| wanted.input || wanted.parameters)?;
        Some(NormGrad { geometry, wanted })
    }

    /// What the epilogue's norm was applied to. It is computed again, since the kernel stores none.
    fn norm_inputs<E: Runs<Conv>>(
        &self,
        engine: &E,
        saved: ConvSaved<E::Float>,
    ) -> Option<NormInputs<E::Float>> {
        let epilogue = Epilogue { bias: self.epilogue.bias, ..Epilogue::default() };
        let plain = ConvInputs::plain(saved.input?, saved.weight?);
        let sums = engine.run(Self { epilogue, ..*self }, ConvInputs { bias: saved.bias, ..plain });
        Some(NormInputs {
            input: sums.output,
            gamma: saved.gamma?,
            beta: saved.beta?,
            mean: saved.mean?,
            variance: saved.variance?,
            residual: None,
        })
    }
}

impl<T> ConvInputs<T> {
    /// The inputs of [`Conv::plain`].
    pub fn plain(input: T, weight: T) -> Self {
        Self {
            input,
            weight,
            bias: None,
            gamma: None,
            beta: None,
            mean: None,
            variance: None,
            residual: None,
        }
    }

    /// Gamma, beta, the mean and the variance, if there is a norm.
    pub fn norm(&self) -> Option<[&T; 4]> {
        let Self { gamma, beta, mean, variance, .. } = self;
        Some([gamma.as_ref()?, beta.as_ref()?, mean.as_ref()?, variance.as_ref()?])
    }
}

impl<T> ConvSaved<T> {
    /// What [`Conv::plain`] keeps for both gradients.
    pub fn plain(input: T, weight: T) -> Self {
        Self {
            input: Some(input),
            weight: Some(weight),
            bias: None,
            gamma: None,
            beta: None,
            mean: None,
            variance: None,
            argument: None,
        }
    }
}

impl Operator for Conv {
    type Inputs<T, I> = ConvInputs<T>;
    type Outputs<T, I> = ConvOutputs<T>;

    fn inputs(&self) -> ConvInputs<Spec> {
        let per_channel = || Spec::per_channel(self.output().channels());
        let parameter = self.epilogue.norm.map(|_| per_channel());
        let moment = parameter.clone().map(|spec| spec.of_kind(Kind::Wide));
        ConvInputs {
            input: self.geometry.result_spec(Pass::of_output(!self.transposed)),
            weight: self.geometry.result_spec(Pass::WeightGrad),
            bias: self.epilogue.bias.then(per_channel),
            gamma: parameter.clone(),
            beta: parameter,
            mean: moment.clone(),
            variance: moment,
            residual: self.epilogue.residual.then(|| self.output()),
        }
    }

    fn outputs(&self) -> ConvOutputs<Spec> {
        let argument = self.epilogue.keeps_argument.then(|| self.output());
        ConvOutputs { output: self.output(), argument }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.batch() == 0
    }
}

impl Differentiable for Conv {
    type Saved<T, I> = ConvSaved<T>;

    fn for_training(&self) -> Self {
        let keeps_argument = !output_gives_slope(self.epilogue.activation);
        Self { epilogue: Epilogue { keeps_argument, ..self.epilogue }, ..*self }
    }

    fn save<T, I>(
        &self,
        wanted: &ConvInputs<bool>,
        inputs: ConvInputs<T>,
        outputs: ConvOutputs<T>,
    ) -> ConvSaved<T> {
        let is_activated = self.epilogue.activation != Activation::Identity;
        let through_norm = self.norm_grad(wanted).is_some();
        let for_norm = |operand: Option<T>| operand.filter(|_| through_norm);
        ConvSaved {
            input: (wanted.weight || through_norm).then_some(inputs.input),
            weight: (wanted.input || through_norm).then_some(inputs.weight),
            bias: for_norm(inputs.bias),
            gamma: for_norm(inputs.gamma),
            beta: for_norm(inputs.beta),
            mean: for_norm(inputs.mean),
            variance: for_norm(inputs.variance),
            argument: is_activated.then(|| outputs.argument.unwrap_or(outputs.output)),
        }
    }
}

impl<E> Gradient<E> for Conv
where
    E: Runs<Conv> + Runs<ConvWeightGrad> + Runs<ChannelSum> + Runs<ActivationGrad> + Runs<NormGrad>,
{
    fn backward(
        &self,
        engine: &E,
        wanted: &ConvInputs<bool>,
        saved: ConvSaved<E::Float>,
        mut grad: E::Float,
    ) -> ConvInputs<Option<E::Float>> {
        let Self { geometry, transposed, epilogue } = *self;
        if let Some(argument) = saved.argument.clone() {
            let derivative =
                ActivationGrad { activation: epilogue.activation, spec: self.output() };
            grad = engine.run(derivative, ActivationGradInputs { argument, grad }).output;
        }
        let residual = wanted.residual.map(|wanted| wanted.then(|| grad.clone()));
        let mut norm_grads = NormGrads { input: None, gamma: None, beta: None };
        if let Some(norm_grad) = self.norm_grad(wanted)
            && let Some(inputs) = self.norm_inputs(engine, saved.clone())
        {
            norm_grads = engine.run(norm_grad, NormGradInputs::new(inputs, grad.clone()));
        }
        let grad = norm_grads.input.unwrap_or(grad);
        let input_grad = |weight| {
            let inputs = ConvInputs::plain(grad.clone(), weight);
            engine.run(Conv::plain(geometry, !transposed), inputs).output
        };
        let weight_grad = |input| {
            let inputs = weight_grad_inputs(transposed, input, grad.clone());
            engine.run(ConvWeightGrad { geometry }, inputs).output
        };
        let bias_grad = || {
            engine.run(ChannelSum { input: self.output() }, Input { input: grad.clone() }).output
        };
        ConvInputs {
            input: saved.weight.filter(|_| wanted.input).map(input_grad),
            weight: saved.input.filter(|_| wanted.weight).map(weight_grad),
            bias: wanted.bias.map(|wanted| wanted.then(bias_grad)),
            gamma: Some(norm_grads.gamma),
            beta: Some(norm_grads.beta),
            mean: None,
            variance: None,
            residual,
        }
    }
}

impl fmt::Display for Conv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} of {}", self.pass(), self.geometry)
    }
}

/// The gradient of a convolution's weight.
#[derive(Clone, Copy, Debug)]
pub struct ConvWeightGrad {
    /// Of the convolution.
    pub geometry: ConvGeometry,
}

impl Operator for ConvWeightGrad {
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
        self.geometry.batch() == 0
    }
}

impl Differentiable for ConvWeightGrad {
    type Saved<T, I> = WeightGradSaved<T>;

    fn for_training(&self) -> Self {
        *self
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

impl<E: Runs<Conv>> Gradient<E> for ConvWeightGrad {
    fn backward(
        &self,
        engine: &E,
        _: &InputAndGrad<bool>,
        saved: WeightGradSaved<E::Float>,
        grad: E::Float,
    ) -> InputAndGrad<Option<E::Float>> {
        let convolve = |transposed, image| {
            let inputs = ConvInputs::plain(image, grad.clone());
            engine.run(Conv::plain(self.geometry, transposed), inputs).output
        };
        InputAndGrad {
            input: saved.grad.map(|factor| convolve(true, factor)),
            grad: saved.input.map(|factor| convolve(false, factor)),
        }
    }
}

impl fmt::Display for ConvWeightGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "WeightGrad of {}", self.geometry)
    }
}
