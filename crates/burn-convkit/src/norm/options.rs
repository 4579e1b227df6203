//! Options of the normalisations.

use convkit_geometry::Activation;
use convkit_geometry::norm::{NormRequest, Sets};

/// Options of a normalisation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NormOptions {
    epsilon: f64,
    activation: Activation,
}

impl Default for NormOptions {
    fn default() -> Self {
        Self { epsilon: 1e-5, activation: Activation::Identity }
    }
}

impl NormOptions {
    /// An epsilon of 1e-5, and no activation.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets what is added to the variance.
    #[must_use]
    pub fn with_epsilon(self, epsilon: f64) -> Self {
        Self { epsilon, ..self }
    }

    /// Sets the [`Activation`] that follows beta.
    #[must_use]
    pub fn with_activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }

    pub(crate) fn request(self, operator: &'static str, sets: Sets) -> NormRequest {
        NormRequest { operator, sets, epsilon: self.epsilon, activation: self.activation }
    }
}
