//! A layer norm over the channel axis.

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
    /// Builds a [`ChannelNorm`].
    ChannelNormConfig,
    required {
        /// Channels of the input and of the output.
        num_channels: usize,
    }
    optional {
        /// Added to the variance. Default: 1e-5.
        epsilon: f64 = 1e-5 => with_epsilon(f64),
        /// Whether to learn beta. Default: yes.
        bias: bool = true => with_bias(bool),
        /// What follows beta. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
    }
}

wrapped_module! {
    /// Normalises the channels of each position, and applies an activation: a layer norm over axis 1,
    /// as in ConvNeXt. It has the record of Burn's `LayerNorm`, and dereferences to that for its
    /// parameters.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::ChannelNormConfig;
    ///
    /// let device = Default::default();
    /// let norm = ChannelNormConfig::new(96).with_epsilon(1e-6).init::<Flex>(&device);
    /// let features = Tensor::<Flex, 4>::ones([2, 96, 14, 14], &device);
    /// assert_eq!(norm.forward(features).dims(), [2, 96, 14, 14]);
    /// ```
    ChannelNorm(burn::nn::LayerNorm, Epsilon)
}

/// Burn's layer keeps its own private.
#[derive(Clone, Copy, Debug)]
pub struct Epsilon(f64);

impl ChannelNormConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a number is out of range.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> ChannelNorm<B> {
        let Self { num_channels, epsilon, bias, activation } = *self;
        or_panic(request(epsilon, activation).check_channels(num_channels));
        let layer = burn_nn::LayerNormConfig { d_model: num_channels, epsilon, bias }.init(device);
        ChannelNorm(Activated { layer, activation, setting: Epsilon(epsilon) })
    }
}

impl<B: Backend> NormLayer<B> for Activated<burn_nn::LayerNorm<B>, Epsilon> {
    fn step(&self) -> NormStep<B> {
        NormStep {
            request: request(self.setting.0, self.activation),
            channels: self.gamma.lazy_shape()[0],
            gamma: Some(self.gamma.val()),
            beta: self.beta.as_ref().map(Param::val),
            running: None,
        }
    }
}

fn request(epsilon: f64, activation: Activation) -> NormRequest {
    NormRequest { operator: "channel_norm", sets: Sets::Positions, epsilon, activation }
}
