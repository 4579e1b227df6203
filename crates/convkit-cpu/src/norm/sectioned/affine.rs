//! The scale and the shift that a norm applies to each value.

use convkit_geometry::norm::{NormGeometry, NormInputs};

use super::sections::{Section, Sections};
use crate::float::Float;
use crate::norm::factor::norm_factor;

/// `(x - mean) * scale + beta`.
pub(super) struct Affine<'a, T> {
    pub gamma: &'a [T],
    beta: &'a [T],
    means: &'a [T],
    /// One over each set's deviation.
    pub factors: Vec<f64>,
}

/// The mean, the scale and beta of each value of a piece.
pub(super) type Patterns<'a, T> = [&'a [T]; 3];

impl<'a, T: Float> Affine<'a, T> {
    pub(super) fn new(geometry: &NormGeometry, inputs: NormInputs<&'a [T]>) -> Self {
        let factor = |&variance: &T| norm_factor(variance.into(), geometry.epsilon());
        Self {
            gamma: inputs.gamma,
            beta: inputs.beta,
            means: inputs.mean,
            factors: inputs.variance.iter().map(factor).collect(),
        }
    }

    #[inline(always)]
    pub(super) fn spread<'p>(
        &self,
        sections: &Sections,
        section: &Section,
        [means, scales, betas]: [&'p mut [T]; 3],
    ) -> Patterns<'p, T> {
        sections.spread(section, means, |_, set| self.means[set]);
        sections.spread(section, scales, |channel, set| {
            T::from_f64(self.gamma[channel].into() * self.factors[set])
        });
        sections.spread(section, betas, |channel, _| self.beta[channel]);
        [means, scales, betas]
    }
}

/// With one length for all, a loop over them needs no bounds checks.
#[inline(always)]
pub(super) fn first<T, const N: usize>(len: usize, mut slices: [&[T]; N]) -> [&[T]; N] {
    for slice in &mut slices {
        *slice = &slice[..len];
    }
    slices
}
