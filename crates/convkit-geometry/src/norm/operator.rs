//! The normalisation operators.

use std::fmt;

use super::geometry::NormGeometry;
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
        Input { input: values_spec(&self.geometry) }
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
    }
}

impl Operator for Norm {
    type Inputs<T, I> = NormInputs<T>;
    type Outputs<T, I> = Output<T>;

    fn inputs(&self) -> NormInputs<Spec> {
        norm_specs(&self.geometry)
    }

    fn outputs(&self) -> Output<Spec> {
        Output { output: values_spec(&self.geometry) }
    }

    fn gives_zeros(&self) -> bool {
        self.geometry.shape().contains(&0)
    }
}

impl Differentiable for Norm {
    type Saved<T, I> = NormInputs<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    /// The activation's argument is computed again, so every gradient reads every input.
    fn save<T, I>(
        &self,
        _: &NormInputs<bool>,
        inputs: NormInputs<T>,
        _: Output<T>,
    ) -> NormInputs<T> {
        inputs
    }
}

impl<E: Runs<NormGrad>> Gradient<E> for Norm {
    fn backward(
        &self,
        engine: &E,
        wanted: &NormInputs<bool>,
        NormInputs { input, gamma, beta, mean, variance }: NormInputs<E::Float>,
        grad: E::Float,
    ) -> NormInputs<Option<E::Float>> {
        let wanted = Wanted { input: wanted.input, parameters: wanted.gamma || wanted.beta };
        let operator = NormGrad { geometry: self.geometry.clone(), wanted };
        let inputs = NormGradInputs { input, gamma, beta, mean, variance, grad };
        let NormGrads { input, gamma, beta } = engine.run(operator, inputs);
        NormInputs { input, gamma, beta, mean: None, variance: None }
    }
}

impl fmt::Display for Norm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Forward of {}", self.geometry)
    }
}

/// All the gradients of a [`Norm`]. The input's includes its effect on moments that are not fixed.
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
    /// The inputs of the forward pass, and the gradient of its output.
    pub fn split(self) -> (NormInputs<T>, T) {
        let Self { input, gamma, beta, mean, variance, grad } = self;
        (NormInputs { input, gamma, beta, mean, variance }, grad)
    }
}

impl Operator for NormGrad {
    type Inputs<T, I> = NormGradInputs<T>;
    type Outputs<T, I> = NormGrads<T>;

    fn inputs(&self) -> NormGradInputs<Spec> {
        let NormInputs { input, gamma, beta, mean, variance } = norm_specs(&self.geometry);
        NormGradInputs { grad: input.clone(), input, gamma, beta, mean, variance }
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
    let input = values_spec(geometry);
    NormInputs {
        gamma: Spec::per_channel(input.channels()),
        beta: Spec::per_channel(input.channels()),
        mean: moment_spec(geometry),
        variance: moment_spec(geometry),
        input,
    }
}

fn values_spec(geometry: &NormGeometry) -> Spec {
    Spec::channels_first(geometry.shape(), geometry.shape().len() - 2)
}

fn moment_spec(geometry: &NormGeometry) -> Spec {
    Spec::per_channel(geometry.set_count()).of_kind(Kind::Wide)
}
