//! The normalisation operators.

use std::fmt;

use super::geometry::NormGeometry;
use crate::activation::{Activation, ActivationGrad, ActivationGradInputs, output_gives_slope};
use crate::operator::{
    Differentiable, Gradient, Input, Kind, NoGradient, Operator, Output, Runs, Spec, Wanted,
};
use crate::slots;

/// The mean and the variance of each set of a normalisation.
#[derive(Clone, Debug)]
pub struct Moments {
    /// Of the normalisation.
    pub geometry: NormGeometry,
}

slots! {
    /// The outputs of [`Moments`].
    MeanAndVariance<T> {
        /// One for each set.
        mean: T,
        /// The mean of the squared deviations from it.
        variance: T,
    }
}

impl Operator for Moments {
    type Inputs<T, I> = Input<T>;
    type Outputs<T, I> = MeanAndVariance<T>;

    fn inputs(&self) -> Input<Spec> {
        Input { input: self.geometry.values() }
    }

    fn outputs(&self) -> MeanAndVariance<Spec> {
        MeanAndVariance { mean: moment_spec(&self.geometry), variance: moment_spec(&self.geometry) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.shape().contains(&0)
    }
}

/// The gradient of [`Norm`] includes the input's effect on its moments.
impl NoGradient for Moments {}

impl fmt::Display for Moments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Moments of {}", self.geometry)
    }
}

/// A normalisation by given moments. Unless they are fixed, they must be the input's own.
#[derive(Clone, Debug)]
pub struct Norm {
    /// Its shape and options.
    pub geometry: NormGeometry,
    /// Whether it adds a tensor of the input's shape before the activation.
    pub residual: bool,
}

slots! {
    /// The inputs of [`Norm`].
    NormInputs<T> {
        /// `[batch, channels, ..]`.
        input: T,
        /// Each channel's scale.
        gamma: T,
        /// Each channel's shift.
        beta: T,
        /// Of each set. It must be a constant to autodiff.
        mean: T,
        /// As the mean.
        variance: T,
        /// Of the input's shape.
        residual: Option<T>,
    }
}

slots! {
    /// What [`Norm`] keeps for its backward pass.
    #[allow(missing_docs, reason = "each is the operand of its name")]
    NormSaved<T> {
        input: Option<T>,
        gamma: Option<T>,
        beta: Option<T>,
        mean: Option<T>,
        variance: Option<T>,
        residual: Option<T>,
        output: Option<T>,
    }
}

/// How the backward pass of a [`Norm`] finds the slopes of its activation.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slopes {
    /// [`NormGrad`] does, as it goes. It knows no residual.
    InNormGrad,
    /// From the saved output.
    OfOutput,
    /// From the argument, which is computed again.
    OfArgument,
}

impl Norm {
    fn slopes(&self) -> Slopes {
        match self.geometry.activation() {
            Activation::Identity => Slopes::InNormGrad,
            _ if !self.residual => Slopes::InNormGrad,
            activation if output_gives_slope(activation) => Slopes::OfOutput,
            _ => Slopes::OfArgument,
        }
    }
}

impl NormInputs<bool> {
    fn by_norm_grad(&self) -> Option<Wanted> {
        let wanted = Wanted { input: self.input, parameters: self.gamma || self.beta };
        (wanted.input || wanted.parameters).then_some(wanted)
    }
}

impl<T: Clone> NormSaved<T> {
    fn inputs(&self) -> Option<NormInputs<T>> {
        let Self { input, gamma, beta, mean, variance, residual, .. } = self.clone();
        Some(NormInputs {
            input: input?,
            gamma: gamma?,
            beta: beta?,
            mean: mean?,
            variance: variance?,
            residual,
        })
    }
}

impl Operator for Norm {
    type Inputs<T, I> = NormInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> NormInputs<Spec> {
        let residual = self.residual.then(|| self.geometry.values());
        NormInputs { residual, ..norm_specs(&self.geometry) }
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: self.geometry.values() }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.shape().contains(&0)
    }
}

impl Differentiable for Norm {
    type Saved<T, I> = NormSaved<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(
        &self,
        wanted: &NormInputs<bool>,
        inputs: NormInputs<T>,
        Output { output }: Output<T>,
    ) -> NormSaved<T> {
        let recomputes = self.slopes() == Slopes::OfArgument;
        let reads_inputs = recomputes || wanted.by_norm_grad().is_some();
        NormSaved {
            input: reads_inputs.then_some(inputs.input),
            gamma: reads_inputs.then_some(inputs.gamma),
            beta: reads_inputs.then_some(inputs.beta),
            mean: reads_inputs.then_some(inputs.mean),
            variance: reads_inputs.then_some(inputs.variance),
            residual: inputs.residual.filter(|_| recomputes),
            output: (self.slopes() == Slopes::OfOutput).then_some(output),
        }
    }
}

impl<E: Runs<Norm> + Runs<NormGrad> + Runs<ActivationGrad>> Gradient<E> for Norm {
    fn backward(
        &self,
        engine: &E,
        wanted: &NormInputs<bool>,
        saved: NormSaved<E::Float>,
        mut grad: E::Float,
    ) -> NormInputs<Option<E::Float>> {
        let inputs = saved.inputs();
        let linear = Self { geometry: self.geometry.linear(), residual: self.residual };
        let argument = match self.slopes() {
            Slopes::InNormGrad => None,
            Slopes::OfOutput => saved.output,
            Slopes::OfArgument => {
                inputs.clone().map(|inputs| engine.run(linear.clone(), inputs).output)
            }
        };
        let mut geometry = self.geometry.clone();
        if let Some(argument) = argument {
            let derivative =
                ActivationGrad { activation: geometry.activation(), spec: geometry.values() };
            grad = engine.run(derivative, ActivationGradInputs { argument, grad }).output;
            geometry = linear.geometry;
        }
        let NormGrads { input, gamma, beta } = match wanted.by_norm_grad().zip(inputs) {
            Some((wanted, inputs)) => {
                engine.run(NormGrad { geometry, wanted }, NormGradInputs::new(inputs, grad.clone()))
            }
            None => NormGrads { input: None, gamma: None, beta: None },
        };
        let residual = wanted.residual.map(|wanted| wanted.then_some(grad));
        NormInputs { input, gamma, beta, mean: None, variance: None, residual }
    }
}

impl fmt::Display for Norm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Forward of {}", self.geometry)
    }
}

/// All the gradients of a [`Norm`] that has no residual.
/// The input's includes its effect on moments that are not fixed.
#[derive(Clone, Debug)]
pub struct NormGrad {
    /// Of the normalisation.
    pub geometry: NormGeometry,
    /// Which to compute. The parameters are gamma and beta.
    pub wanted: Wanted,
}

slots! {
    /// The inputs of [`NormGrad`]: those of [`Norm`], and its output's gradient.
    #[allow(missing_docs, reason = "as in `NormInputs`")]
    NormGradInputs<T> {
        input: T,
        gamma: T,
        beta: T,
        mean: T,
        variance: T,
        grad: T,
    }
}

slots! {
    /// The outputs of [`NormGrad`]: the gradients that are wanted.
    NormGrads<T> {
        /// Of the input.
        input: Option<T>,
        /// Of gamma.
        gamma: Option<T>,
        /// Of beta.
        beta: Option<T>,
    }
}

impl<T> NormGradInputs<T> {
    /// The inverse of [`Self::split`].
    pub fn new(
        NormInputs { input, gamma, beta, mean, variance, .. }: NormInputs<T>,
        grad: T,
    ) -> Self {
        Self { input, gamma, beta, mean, variance, grad }
    }

    /// The inputs of the forward pass, and the gradient of its output.
    pub fn split(self) -> (NormInputs<T>, T) {
        let Self { input, gamma, beta, mean, variance, grad } = self;
        (NormInputs { input, gamma, beta, mean, variance, residual: None }, grad)
    }
}

impl Operator for NormGrad {
    type Inputs<T, I> = NormGradInputs<T>;
    type Outputs<T, I> = NormGrads<T>;

    fn inputs(&self) -> NormGradInputs<Spec> {
        NormGradInputs::new(norm_specs(&self.geometry), self.geometry.values())
    }

    fn outputs(&self) -> NormGrads<Spec> {
        let NormInputs { input, gamma, beta, .. } = norm_specs(&self.geometry);
        NormGrads {
            input: self.wanted.input.then_some(input),
            gamma: self.wanted.parameters.then_some(gamma),
            beta: self.wanted.parameters.then_some(beta),
        }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.shape().contains(&0)
    }
}

impl NoGradient for NormGrad {}

impl fmt::Display for NormGrad {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Backward of {}", self.geometry)
    }
}

fn norm_specs(geometry: &NormGeometry) -> NormInputs<Spec> {
    let input = geometry.values();
    NormInputs {
        gamma: Spec::per_channel(input.channels()),
        beta: Spec::per_channel(input.channels()),
        mean: moment_spec(geometry),
        variance: moment_spec(geometry),
        residual: None,
        input,
    }
}

fn moment_spec(geometry: &NormGeometry) -> Spec {
    Spec::per_channel(geometry.set_count()).of_kind(Kind::Wide)
}
