//! ResNet-18 and ResNet-50, on either library's units.

use std::path::Path;

use anyhow::{Context, Result};
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn_convkit::checkpoint::{Loader, Origin};
use clap::ValueEnum;

use crate::units::Unit;

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Architecture {
    #[default]
    Resnet18,
    Resnet50,
}

impl Architecture {
    /// On huggingface.co.
    pub fn repository(self) -> &'static str {
        match self {
            Self::Resnet18 => "timm/resnet18.a1_in1k",
            Self::Resnet50 => "timm/resnet50.a1_in1k",
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Resnet18 => "ResNet-18",
            Self::Resnet50 => "ResNet-50",
        }
    }

    /// The blocks of each stage.
    fn blocks(self) -> [usize; 4] {
        match self {
            Self::Resnet18 => [2; 4],
            Self::Resnet50 => [3, 4, 6, 3],
        }
    }

    /// The channels that leave a block of this `width`.
    fn outputs(self, width: usize) -> usize {
        match self {
            Self::Resnet18 => width,
            Self::Resnet50 => 4 * width,
        }
    }
}

/// A basic block, or with a third unit a bottleneck.
#[derive(Module, Debug)]
struct Block<B: Backend, U> {
    unit1: U,
    unit2: U,
    unit3: Option<U>,
    downsample: Option<U>,
    backend: std::marker::PhantomData<B>,
}

impl<B: Backend, U: Unit<B>> Block<B, U> {
    fn new(
        architecture: Architecture,
        [inputs, width]: [usize; 2],
        stride: usize,
        device: &B::Device,
    ) -> Self {
        let outputs = architecture.outputs(width);
        let unit = |channels, kernel, stride| U::new(channels, kernel, stride, device);
        let (unit1, unit2, unit3) = match architecture {
            Architecture::Resnet18 => {
                (unit([inputs, width], 3, stride), unit([width; 2], 3, 1), None)
            }
            Architecture::Resnet50 => (
                unit([inputs, width], 1, 1),
                unit([width; 2], 3, stride),
                Some(unit([width, outputs], 1, 1)),
            ),
        };
        let downsample = (inputs != outputs).then(|| unit([inputs, outputs], 1, stride));
        Self { unit1, unit2, unit3, downsample, backend: std::marker::PhantomData }
    }

    fn forward(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        let shortcut = self.downsample.as_ref().map_or(x.clone(), |unit| unit.linear(x.clone()));
        let x = self.unit1.rectified(x, None);
        match &self.unit3 {
            Some(unit3) => unit3.rectified(self.unit2.rectified(x, None), Some(shortcut)),
            None => self.unit2.rectified(x, Some(shortcut)),
        }
    }
}

#[derive(Module, Debug)]
pub struct ResNet<B: Backend, U> {
    unit1: U,
    layer1: Vec<Block<B, U>>,
    layer2: Vec<Block<B, U>>,
    layer3: Vec<Block<B, U>>,
    layer4: Vec<Block<B, U>>,
    fc: Linear<B>,
}

impl<B: Backend, U: Unit<B>> ResNet<B, U> {
    pub fn load(architecture: Architecture, weights: &Path, device: &B::Device) -> Result<Self> {
        let mut channels = 64;
        let [layer1, layer2, layer3, layer4] = [0, 1, 2, 3].map(|stage| {
            let width = 64 << stage;
            let block = |index: usize| {
                let inputs = std::mem::replace(&mut channels, architecture.outputs(width));
                let stride = if stage > 0 && index == 0 { 2 } else { 1 };
                Block::new(architecture, [inputs, width], stride, device)
            };
            (0..architecture.blocks()[stage]).map(block).collect()
        });
        let unit1 = U::new([3, 64], 7, 2, device);
        let fc = LinearConfig::new(channels, 1000).init(device);
        let mut net = Self { unit1, layer1, layer2, layer3, layer4, fc };
        Loader::new(Origin::PyTorch)
            .with_rename(r"conv(\d)\.", "unit$1.conv.")
            .with_rename(r"bn(\d)\.", "unit$1.norm.")
            .with_rename(r"downsample\.0\.", "downsample.conv.")
            .with_rename(r"downsample\.1\.", "downsample.norm.")
            .load_file(&mut net, weights)
            .with_context(|| format!("the weights must be those of a {}", architecture.title()))?;
        Ok(net)
    }

    /// Logits of normalised images `[batch, 3, height, width]`.
    pub fn forward(&self, images: Tensor<B, 4>) -> Tensor<B, 2> {
        let x = U::pool(self.unit1.rectified(images, None));
        let blocks = [&self.layer1, &self.layer2, &self.layer3, &self.layer4].into_iter().flatten();
        let x = blocks.fold(x, |x, block| block.forward(x));
        self.fc.forward(x.flatten::<3>(2, 3).mean_dim(2).squeeze_dim(2))
    }
}
