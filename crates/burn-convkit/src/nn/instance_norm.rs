//! Instance normalisation: Burn's layer, with a fused forward and backward.

use burn::module::Param;
use burn::nn as burn_nn;
use burn::prelude::*;
use convkit_geometry::Activation;
use convkit_geometry::norm::{NormRequest, Sets};

use super::activated::Activated;
use super::config::config;
use super::wrapped_module::wrapped_module;
use crate::norm::step::{NormLayer, NormStep};
use crate::operands::or_panic;

config! {
    /// Builds an [`InstanceNorm`].
    InstanceNormConfig,
    required {
        /// Channels of the input and of the output.
        num_channels: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// Whether to learn gamma and beta. Default: yes, as in Burn but not in PyTorch.
        affine: bool = true => with_affine(bool),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
    }
}

wrapped_module! {
    /// Normalises each channel of each batch item by its own moments, and applies an activation. It
    /// dereferences to Burn's layer, for its parameters.
    InstanceNorm(burn::nn::InstanceNorm, ())
}

impl InstanceNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> InstanceNorm<B> {
        let Self { num_channels, epsilon, affine, activation } = *self;
        or_panic(request(num_channels, epsilon, activation).check_channels(num_channels));
        let layer = burn_nn::InstanceNormConfig { num_channels, epsilon, affine }.init(device);
        InstanceNorm(Activated { layer, activation, setting: () })
    }
}

impl<B: Backend> NormLayer<B> for Activated<burn_nn::InstanceNorm<B>> {
    fn step(&self) -> NormStep<B> {
        NormStep {
            request: request(self.num_channels, self.epsilon, self.activation),
            channels: self.num_channels,
            gamma: self.gamma.as_ref().map(Param::val),
            beta: self.beta.as_ref().map(Param::val),
            running: None,
        }
    }
}

fn request(groups: usize, epsilon: f64, activation: Activation) -> NormRequest {
    NormRequest { operator: "instance_norm", sets: Sets::Groups(groups), epsilon, activation }
}
