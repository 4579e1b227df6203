//! Any of the norm layers.

use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::{
    BatchNorm, BatchNormConfig, ChannelNorm, ChannelNormConfig, GroupNorm, GroupNormConfig,
    InstanceNorm, InstanceNormConfig,
};
use burn_convkit::ops::Then;
use convkit_workloads::layer::NormKind;

#[derive(Module, Debug)]
pub enum NormLayer<B: Backend> {
    Batch(BatchNorm<B>),
    Instance(InstanceNorm<B>),
    Group(GroupNorm<B>),
    Channel(ChannelNorm<B>),
}

impl<B: ConvkitBackend> NormLayer<B> {
    /// Only a group norm heeds `groups`.
    pub fn new(kind: NormKind, channels: usize, groups: usize, device: &B::Device) -> Self {
        match kind {
            NormKind::Batch => Self::Batch(BatchNormConfig::new(channels).init(device)),
            NormKind::Instance => Self::Instance(InstanceNormConfig::new(channels).init(device)),
            NormKind::Group => Self::Group(GroupNormConfig::new(groups, channels).init(device)),
            NormKind::Channel => Self::Channel(ChannelNormConfig::new(channels).init(device)),
        }
    }

    pub fn then<const D: usize>(&self) -> Then<B, D> {
        match self {
            Self::Batch(norm) => Then::norm(norm),
            Self::Instance(norm) => Then::norm(norm),
            Self::Group(norm) => Then::norm(norm),
            Self::Channel(norm) => Then::norm(norm),
        }
    }

    pub fn forward(&self, input: Tensor<B, 3>) -> Tensor<B, 3> {
        self.then().apply(input)
    }
}
