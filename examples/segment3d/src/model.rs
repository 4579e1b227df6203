//! The network, and its files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::Param;
use burn::prelude::*;
use burn_convkit::checkpoint::{Origin, load_file};
use burn_convkit::nn::{
    Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, GroupNorm, GroupNormConfig,
    PaddingConfig3d,
};
use burn_convkit::{Activation, ConvkitBackend};
use convkit_harness::{CONFIG_FILE, saved_weights};

use crate::operators::Operators;
use crate::orientation::Orientation;
use crate::spacing::Spacing;
use crate::window::Window;

/// As many as a NIfTI file holds.
const MOST_CHANNELS: usize = i16::MAX as usize;

/// Patches favour the foreground, so no class is much rarer than this in training.
const RAREST_SHARE: f64 = 0.01;

#[derive(Config, Debug)]
pub struct UNetConfig {
    /// Values for each voxel: more than one for scans with several sequences.
    pub channels: usize,
    /// Labels, the background included.
    pub classes: usize,
    /// In which the network takes its scans. Absent if that is not known.
    pub orientation: Option<Orientation>,
    /// What scans are resampled to, along the axes of that orientation. Without it, none is.
    pub spacing: Option<Spacing>,
    /// The size of the training patches. Absent if the network was trained on whole scans.
    pub window: Option<Window>,
}

#[derive(Module, Debug)]
pub struct UNet<B: Backend> {
    encode: Vec<Block<B>>,
    down: Vec<Conv3d<B>>,
    bottom: Block<B>,
    up: Vec<ConvTranspose3d<B>>,
    decode: Vec<Block<B>>,
    head: Conv3d<B>,
}

/// Convolution, group norm and ReLU, twice.
#[derive(Module, Debug)]
struct Block<B: Backend> {
    units: Vec<(Conv3d<B>, GroupNorm<B>)>,
}

impl<B: ConvkitBackend> Block<B> {
    fn new(inputs: usize, outputs: usize, device: &B::Device) -> Self {
        let unit = |inputs| {
            let conv = Conv3dConfig::new([inputs, outputs], [3; 3])
                .with_padding(PaddingConfig3d::Same)
                .with_bias(false);
            (
                conv.init(device),
                GroupNormConfig::new(4, outputs).with_activation(Activation::Relu).init(device),
            )
        };
        Self { units: vec![unit(inputs), unit(outputs)] }
    }

    fn forward(&self, x: Tensor<B, 5>, by: Operators) -> Tensor<B, 5> {
        self.units.iter().fold(x, |x, (conv, norm)| by.norm(norm, by.conv(conv, x)))
    }
}

impl<B: ConvkitBackend> UNet<B> {
    pub fn new(config: &UNetConfig, device: &B::Device) -> Self {
        let down = |channels| Conv3dConfig::new(channels, [2; 3]).with_stride([2; 3]).init(device);
        let up = |channels| {
            ConvTranspose3dConfig::new(channels, [2; 3]).with_stride([2; 3]).init(device)
        };
        Self {
            encode: vec![Block::new(config.channels, 16, device), Block::new(32, 32, device)],
            down: vec![down([16, 32]), down([32, 64])],
            bottom: Block::new(64, 64, device),
            up: vec![up([64, 32]), up([32, 16])],
            decode: vec![Block::new(64, 32, device), Block::new(32, 16, device)],
            head: Conv3dConfig::new([16, config.classes], [1; 3]).init(device),
        }
    }

    /// Makes the first answer that the classes have these shares everywhere.
    ///
    /// From equal shares, training spends every feature on raising the background, and then stalls
    /// for epochs before it tells the other classes apart.
    pub fn expecting(mut self, class_shares: &[f64], device: &B::Device) -> Self {
        let logits = class_shares.iter().map(|share| share.max(RAREST_SHARE).ln() as f32);
        let bias =
            Tensor::from_data(TensorData::new(logits.collect(), [class_shares.len()]), device);
        self.head.bias = Some(Param::from_tensor(bias));
        self
    }

    /// Logits `[batch, classes, ..]` of scans `[batch, channels, ..]`.
    pub fn forward(&self, mut x: Tensor<B, 5>, by: Operators) -> Tensor<B, 5> {
        let mut skips = Vec::new();
        for (encode, down) in self.encode.iter().zip(&self.down) {
            let features = encode.forward(x, by);
            x = by.conv(down, features.clone());
            skips.push(features);
        }
        x = self.bottom.forward(x, by);
        for ((up, decode), skip) in self.up.iter().zip(&self.decode).zip(skips.into_iter().rev()) {
            x = decode.forward(Tensor::cat(vec![by.up(up, x), skip], 1), by);
        }
        by.conv(&self.head, x)
    }

    pub fn load(folder: &Path, device: &B::Device) -> Result<(Self, UNetConfig)> {
        let path = folder.join(CONFIG_FILE);
        let config =
            UNetConfig::load(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            (1..=MOST_CHANNELS).contains(&config.channels) && (2..=256).contains(&config.classes),
            "{} must have 1 to {MOST_CHANNELS} channels and 2 to 256 classes",
            path.display()
        );
        let mut net = Self::new(&config, device);
        load_file(&mut net, saved_weights(folder), Origin::Burn)?;
        Ok((net, config))
    }
}
