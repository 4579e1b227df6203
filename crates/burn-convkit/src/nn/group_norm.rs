//! Group normalisation: Burn's layer, with a fused forward and backward.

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
    /// Builds a [`GroupNorm`].
    GroupNormConfig,
    required {
        /// The number of groups. The neighbouring channels of one group share a mean and a variance.
        num_groups: usize,
        /// Channels of the input and of the output.
        num_channels: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// Whether to learn gamma and beta. Default: yes.
        affine: bool = true => with_affine(bool),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
    }
}

wrapped_module! {
    /// Group normalisation, and an activation. It dereferences to Burn's layer, for its parameters.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::{Activation, nn::GroupNormConfig};
    ///
    /// let device = Default::default();
    /// let norm = GroupNormConfig::new(4, 16).with_activation(Activation::Relu).init::<Flex>(&device);
    /// let features = Tensor::<Flex, 5>::ones([2, 16, 3, 4, 5], &device);
    /// assert_eq!(norm.forward(features).dims(), [2, 16, 3, 4, 5]);
    /// ```
    GroupNorm(burn::nn::GroupNorm, ())
}

impl GroupNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If the groups do not divide the channels, or a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> GroupNorm<B> {
        let Self { num_groups, num_channels, epsilon, affine, activation } = *self;
        or_panic(request(num_groups, epsilon, activation).check_channels(num_channels));
        let layer =
            burn_nn::GroupNormConfig { num_groups, num_channels, epsilon, affine }.init(device);
        GroupNorm(Activated { layer, activation, setting: () })
    }
}

impl<B: Backend> NormLayer<B> for Activated<burn_nn::GroupNorm<B>> {
    fn step(&self) -> NormStep<B> {
        NormStep {
            request: request(self.num_groups, self.epsilon, self.activation),
            channels: self.num_channels,
            gamma: self.gamma.as_ref().map(Param::val),
            beta: self.beta.as_ref().map(Param::val),
            running: None,
        }
    }
}

fn request(groups: usize, epsilon: f64, activation: Activation) -> NormRequest {
    NormRequest { operator: "group_norm", sets: Sets::Groups(groups), epsilon, activation }
}
