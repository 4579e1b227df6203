//! Burn's own norms and activations, to time beside ours.

use burn::nn as theirs;
use burn::prelude::*;
use burn::tensor::activation as burns;
use burn_convkit::Activation;
use convkit_workloads::layer::NormKind;

#[derive(Module, Debug)]
pub enum BurnsNorm<B: Backend> {
    Batch(theirs::BatchNorm<B>),
    Instance(theirs::InstanceNorm<B>),
    Group(theirs::GroupNorm<B>),
    Channel(theirs::LayerNorm<B>),
}

impl<B: Backend> BurnsNorm<B> {
    pub fn new(kind: NormKind, channels: usize, groups: usize, device: &B::Device) -> Self {
        match kind {
            NormKind::Batch => Self::Batch(theirs::BatchNormConfig::new(channels).init(device)),
            NormKind::Instance => {
                Self::Instance(theirs::InstanceNormConfig::new(channels).init(device))
            }
            NormKind::Group => {
                Self::Group(theirs::GroupNormConfig::new(groups, channels).init(device))
            }
            NormKind::Channel => Self::Channel(theirs::LayerNormConfig::new(channels).init(device)),
        }
    }

    pub fn forward(&self, x: Tensor<B, 3>) -> Tensor<B, 3> {
        match self {
            Self::Batch(norm) => norm.forward(x),
            Self::Instance(norm) => norm.forward(x),
            Self::Group(norm) => norm.forward(x),
            Self::Channel(norm) => norm.forward(x.swap_dims(1, 2)).swap_dims(1, 2),
        }
    }
}

pub fn burns_activation<B: Backend, const D: usize>(
    x: Tensor<B, D>,
    activation: Activation,
) -> Tensor<B, D> {
    match activation {
        Activation::Relu => burns::relu(x),
        Activation::Relu6 => x.clamp(0.0, 6.0),
        Activation::LeakyRelu(slope) => burns::leaky_relu(x, slope),
        Activation::Silu => burns::silu(x),
        Activation::Gelu => burns::gelu(x),
        Activation::HardSwish => burns::hard_swish(x),
        Activation::Sigmoid => burns::sigmoid(x),
        Activation::Tanh => burns::tanh(x),
        _ => x,
    }
}
