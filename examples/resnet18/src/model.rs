//! ResNet-18, on either library's convolution.

use std::path::Path;

use anyhow::{Context, Result};
use burn::module::ModuleDisplay;
use burn::nn::{BatchNorm, BatchNormConfig, Linear, LinearConfig, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::module::max_pool2d;
use burn_convkit::ConvkitBackend;
use burn_convkit::checkpoint::{Loader, Origin};

pub trait Convolution<B: Backend>: Module<B> + ModuleDisplay {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self;
    fn apply(&self, input: Tensor<B, 4>) -> Tensor<B, 4>;
}

/// The two implementations differ in the path and the bound, and in nothing else.
macro_rules! convolution {
    ($($library:ident)::+, $bound:ident) => {
        impl<B: $bound> Convolution<B> for $($library)::+::Conv2d<B> {
            fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self {
                let half = kernel / 2;
                let config = $($library)::+::Conv2dConfig::new(channels, [kernel; 2]).with_stride([stride; 2]);
                config.with_padding(PaddingConfig2d::Explicit(half, half, half, half)).with_bias(false).init(device)
            }

            fn apply(&self, input: Tensor<B, 4>) -> Tensor<B, 4> {
                self.forward(input)
            }
        }
    };
}
convolution!(burn::nn::conv, Backend);
convolution!(burn_convkit::nn, ConvkitBackend);

/// A convolution and its batch norm.
#[derive(Module, Debug)]
struct Unit<B: Backend, C> {
    conv: C,
    norm: BatchNorm<B>,
}

impl<B: Backend, C: Convolution<B>> Unit<B, C> {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self {
        Self {
            conv: C::new(channels, kernel, stride, device),
            norm: BatchNormConfig::new(channels[1]).init(device),
        }
    }

    fn forward(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        self.norm.forward(self.conv.apply(x))
    }
}

#[derive(Module, Debug)]
struct Block<B: Backend, C> {
    unit1: Unit<B, C>,
    unit2: Unit<B, C>,
    downsample: Option<Unit<B, C>>,
}

impl<B: Backend, C: Convolution<B>> Block<B, C> {
    fn new([inputs, outputs]: [usize; 2], device: &B::Device) -> Self {
        let stride = outputs / inputs;
        Self {
            unit1: Unit::new([inputs, outputs], 3, stride, device),
            unit2: Unit::new([outputs; 2], 3, 1, device),
            downsample: (stride > 1).then(|| Unit::new([inputs, outputs], 1, stride, device)),
        }
    }

    fn forward(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        let shortcut = self.downsample.as_ref().map_or(x.clone(), |unit| unit.forward(x.clone()));
        relu(self.unit2.forward(relu(self.unit1.forward(x))) + shortcut)
    }
}

#[derive(Module, Debug)]
pub struct ResNet18<B: Backend, C> {
    unit1: Unit<B, C>,
    layer1: Vec<Block<B, C>>,
    layer2: Vec<Block<B, C>>,
    layer3: Vec<Block<B, C>>,
    layer4: Vec<Block<B, C>>,
    fc: Linear<B>,
}

impl<B: Backend, C: Convolution<B>> ResNet18<B, C> {
    pub fn load(weights: &Path, device: &B::Device) -> Result<Self> {
        let layer = |inputs, outputs| {
            vec![Block::new([inputs, outputs], device), Block::new([outputs; 2], device)]
        };
        let mut net = Self {
            unit1: Unit::new([3, 64], 7, 2, device),
            layer1: layer(64, 64),
            layer2: layer(64, 128),
            layer3: layer(128, 256),
            layer4: layer(256, 512),
            fc: LinearConfig::new(512, 1000).init(device),
        };
        Loader::new(Origin::PyTorch)
            .with_rename(r"conv(\d)\.", "unit$1.conv.")
            .with_rename(r"bn(\d)\.", "unit$1.norm.")
            .with_rename(r"downsample\.0\.", "downsample.conv.")
            .with_rename(r"downsample\.1\.", "downsample.norm.")
            .load_file(&mut net, weights)
            .context("the weights must be those of a ResNet-18")?;
        Ok(net)
    }

    /// Logits of normalised images `[batch, 3, height, width]`.
    pub fn forward(&self, images: Tensor<B, 4>) -> Tensor<B, 2> {
        let x = max_pool2d(relu(self.unit1.forward(images)), [3; 2], [2; 2], [1; 2], [1; 2], false);
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        let x = blocks.fold(x, |x, block| block.forward(x));
        self.fc.forward(x.flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2))
    }
}
