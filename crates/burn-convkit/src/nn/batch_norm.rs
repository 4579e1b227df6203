//! Batch normalisation: Burn's layer, with a fused forward and backward.

use burn::nn as burn_nn;
use burn::prelude::*;
use convkit_geometry::Activation;
use convkit_geometry::norm::{NormRequest, Sets};

use super::activated::Activated;
use super::config::config;
use super::wrapped_module::wrapped_module;
use crate::compat::is_frozen;
use crate::norm::step::{NormLayer, NormStep, Running};
use crate::operands::or_panic;

config! {
    /// Builds a [`BatchNorm`].
    BatchNormConfig,
    required {
        /// Channels of the input and of the output.
        num_features: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// The weight of a new batch in the running moments. Default: 0.1.
        momentum: f64 = 0.1 => with_momentum(f64),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
        /// See [`BatchNorm::with_fixed_moments`]. Default: no.
        fixed_moments: bool = false => with_fixed_moments(bool),
    }
}

wrapped_module! {
    /// Batch normalisation of dense or sparse features, and an activation. It dereferences to Burn's
    /// layer, for its parameters and running moments.
    ///
    /// In training it uses the batch's moments, and updates the running ones as Burn's layer does.
    /// Otherwise it uses the running moments.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::sparse::{Grid, Sites, SparseTensor};
    /// use burn_convkit::{Activation, nn::BatchNormConfig};
    ///
    /// let device = Default::default();
    /// let norm = BatchNormConfig::new(8).with_activation(Activation::Relu).init::<Flex>(&device);
    /// let cloud = SparseTensor::new(Sites::new(&[0, 1, 0, 5], Grid::new(1))?, Tensor::ones([2, 8], &device))?;
    /// assert_eq!(cloud.map_features(|rows| norm.forward(rows)).features().dims(), [2, 8]);
    /// # Ok::<(), burn_convkit::sparse::SparseError>(())
    /// ```
    BatchNorm(burn::nn::BatchNorm, FixedMoments)
}

/// Whether training uses the running moments too.
#[derive(Clone, Copy, Debug)]
pub struct FixedMoments(bool);

impl BatchNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> BatchNorm<B> {
        let Self { num_features, epsilon, momentum, activation, fixed_moments } = *self;
        or_panic(request(epsilon, activation).check_channels(num_features));
        assert!(
            (0.0..=1.0).contains(&momentum),
            "batch_norm: the momentum is {momentum}; it must be from 0 to 1"
        );
        let layer = burn_nn::BatchNormConfig { num_features, epsilon, momentum }.init(device);
        BatchNorm(Activated { layer, activation, setting: FixedMoments(fixed_moments) })
    }
}

impl<B: Backend> BatchNorm<B> {
    /// Makes training use the running moments and leave them alone, as PyTorch's `eval()` on this one
    /// layer does. Gamma, beta and the input still get their gradients. Records do not hold this option.
    #[must_use]
    pub fn with_fixed_moments(mut self, fixed_moments: bool) -> Self {
        self.0.setting = FixedMoments(fixed_moments);
        self
    }
}

impl<B: Backend> NormLayer<B> for Activated<burn_nn::BatchNorm<B>, FixedMoments> {
    fn step(&self) -> NormStep<B> {
        let running = Running {
            mean: self.running_mean.clone(),
            variance: self.running_var.clone(),
            momentum: self.momentum,
            is_fixed: self.setting.0 || is_frozen(&self.layer),
        };
        NormStep {
            request: request(self.epsilon, self.activation),
            channels: self.gamma.lazy_shape()[0],
            gamma: Some(self.gamma.val()),
            beta: Some(self.beta.val()),
            running: Some(running),
        }
    }
}

fn request(epsilon: f64, activation: Activation) -> NormRequest {
    NormRequest { operator: "batch_norm", sets: Sets::Channels, epsilon, activation }
}
