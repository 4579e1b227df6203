//! A normalisation that finds its moments itself.

use std::fmt;

use super::operator::{MeanAndVariance, Moments, Norm, NormGrad, NormInputs, NormSaved};
use crate::activation::ActivationGrad;
use crate::operator::{Differentiable, Gradient, Operator, Output, Runs, Spec};
use crate::slots;

/// [`Moments`] and then [`Norm`], as one operator, so that a GPU needs no launch between them.
#[derive(Clone, Debug)]
pub struct NormByOwnMoments {
    /// Its sets are not fixed.
    pub norm: Norm,
}

slots! {
    /// The inputs of [`NormByOwnMoments`].
    #[allow(missing_docs, reason = "as in `NormInputs`")]
    OwnMomentsInputs<T> {
        input: T,
        gamma: T,
        beta: T,
        residual: Option<T>,
    }
}

slots! {
    /// The outputs of [`NormByOwnMoments`].
    #[allow(missing_docs, reason = "those of `Norm`, and those of `Moments`")]
    OutputAndMoments<T> {
        output: T,
        mean: T,
        variance: T,
    }
}

impl NormByOwnMoments {
    /// Its first half.
    pub fn moments(&self) -> Moments {
        Moments { geometry: self.norm.geometry.clone() }
    }
}

impl<T> OwnMomentsInputs<T> {
    /// The inputs of the second half.
    pub fn with_moments(self, mean: T, variance: T) -> NormInputs<T> {
        let Self { input, gamma, beta, residual } = self;
        NormInputs { input, gamma, beta, mean, variance, residual }
    }

    fn without_moments(NormInputs { input, gamma, beta, residual, .. }: NormInputs<T>) -> Self {
        Self { input, gamma, beta, residual }
    }
}

impl Operator for NormByOwnMoments {
    type Inputs<T, I> = OwnMomentsInputs<T>;
    type Outputs<T, I> = OutputAndMoments<T>;

    fn inputs(&self) -> OwnMomentsInputs<Spec> {
        OwnMomentsInputs::without_moments(self.norm.inputs())
    }

    fn outputs(&self) -> OutputAndMoments<Spec> {
        let MeanAndVariance { mean, variance } = self.moments().outputs();
        OutputAndMoments { output: self.norm.outputs().output, mean, variance }
    }

    fn gives_zeros(&self) -> bool {
        self.norm.gives_zeros()
    }
}

impl Differentiable for NormByOwnMoments {
    type Saved<T, I> = NormSaved<T>;

    fn for_training(&self) -> Self {
        self.clone()
    }

    fn save<T, I>(
        &self,
        wanted: &OwnMomentsInputs<bool>,
        inputs: OwnMomentsInputs<T>,
        OutputAndMoments { output, mean, variance }: OutputAndMoments<T>,
    ) -> NormSaved<T> {
        let wanted = wanted.with_moments(false, false);
        self.norm.save::<T, I>(&wanted, inputs.with_moments(mean, variance), Output { output })
    }
}

impl<E: Runs<Norm> + Runs<NormGrad> + Runs<ActivationGrad>> Gradient<E> for NormByOwnMoments {
    fn backward(
        &self,
        engine: &E,
        wanted: &OwnMomentsInputs<bool>,
        saved: NormSaved<E::Float>,
        grad: E::Float,
    ) -> OwnMomentsInputs<Option<E::Float>> {
        let wanted = wanted.with_moments(false, false);
        OwnMomentsInputs::without_moments(self.norm.backward(engine, &wanted, saved, grad))
    }
}

impl fmt::Display for NormByOwnMoments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Moments and forward of {}", self.norm.geometry)
    }
}
