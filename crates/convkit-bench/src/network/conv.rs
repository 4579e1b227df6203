//! Any of the convolution layers.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::*;
use burn_convkit::ops::{Padding, Then};
use convkit_workloads::network::ConvSpec;

use crate::operator::array;

#[derive(Module, Debug)]
pub enum ConvLayer<B: Backend> {
    Line(Conv1d<B>),
    Image(Conv2d<B>),
    Volume(Conv3d<B>),
    TransposedLine(ConvTranspose1d<B>),
    TransposedImage(ConvTranspose2d<B>),
    TransposedVolume(ConvTranspose3d<B>),
}

/// The kernel, the stride, the dilation and the padding.
pub fn per_axis<const N: usize>(spec: &ConvSpec) -> Result<[[usize; N]; 4]> {
    Ok([
        array("kernel", &spec.kernel)?,
        array("stride", &spec.stride)?,
        array("dilation", &spec.dilation)?,
        array("padding", &spec.padding)?,
    ])
}

impl<B: ConvkitBackend> ConvLayer<B> {
    pub fn new(
        spec: &ConvSpec,
        inputs: usize,
        transposed: bool,
        device: &B::Device,
    ) -> Result<Self> {
        // The configs have the same builders, but no trait in common.
        macro_rules! init {
            ($config:expr, $stride:expr, $dilation:expr, $padding:expr) => {
                $config
                    .with_stride($stride)
                    .with_dilation($dilation)
                    .with_padding($padding)
                    .with_groups(spec.groups)
                    .with_bias(spec.bias)
                    .init(device)
            };
        }
        let channels = [inputs, spec.channels];
        Ok(match (spec.kernel.len(), transposed) {
            (1, false) => {
                let [[kernel], [stride], [dilation], padding] = per_axis(spec)?;
                let config = Conv1dConfig::new(inputs, spec.channels, kernel);
                Self::Line(init!(config, stride, dilation, Padding::from(padding)))
            }
            (2, false) => {
                let [kernel, stride, dilation, padding] = per_axis(spec)?;
                let config = Conv2dConfig::new(channels, kernel);
                Self::Image(init!(config, stride, dilation, Padding::from(padding)))
            }
            (3, false) => {
                let [kernel, stride, dilation, padding] = per_axis(spec)?;
                Self::Volume(init!(Conv3dConfig::new(channels, kernel), stride, dilation, padding))
            }
            (1, true) => {
                let [[kernel], [stride], [dilation], [padding]] = per_axis(spec)?;
                let config = ConvTranspose1dConfig::new(channels, kernel);
                Self::TransposedLine(init!(config, stride, dilation, padding))
            }
            (2, true) => {
                let [kernel, stride, dilation, padding] = per_axis(spec)?;
                let config = ConvTranspose2dConfig::new(channels, kernel);
                Self::TransposedImage(init!(config, stride, dilation, padding))
            }
            (3, true) => {
                let [kernel, stride, dilation, padding] = per_axis(spec)?;
                let config = ConvTranspose3dConfig::new(channels, kernel);
                Self::TransposedVolume(init!(config, stride, dilation, padding))
            }
            (axes, _) => bail!("the kernel has {axes} axes; it must have 1 to 3"),
        })
    }

    pub fn forward_fused<const D: usize>(&self, x: Tensor<B, D>, then: Then<B, D>) -> Tensor<B, D> {
        match self {
            Self::Line(conv) => conv.forward_fused(x, then),
            Self::Image(conv) => conv.forward_fused(x, then),
            Self::Volume(conv) => conv.forward_fused(x, then),
            Self::TransposedLine(conv) => conv.forward_fused(x, then),
            Self::TransposedImage(conv) => conv.forward_fused(x, then),
            Self::TransposedVolume(conv) => conv.forward_fused(x, then),
        }
    }
}
