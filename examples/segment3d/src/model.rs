//! The network, and its files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::module::{ModuleVisitor, Param};
use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkFileRecorder};
use burn_convkit::nn::{
    Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, GroupNorm, GroupNormConfig,
    PaddingConfig3d,
};
use burn_convkit::{Activation, ConvkitBackend};
use convkit_harness::replace_file;

/// The network halves each axis twice, so sizes must be multiples of this.
pub const SIZE_UNIT: usize = 4;

const CONFIG_FILE: &str = "config.json";
const WEIGHTS_FILE: &str = "weights.mpk";

type Recorder = NamedMpkFileRecorder<FullPrecisionSettings>;

#[derive(Config, Debug)]
pub struct UNetConfig {
    /// Values for each voxel: more than one for scans with several sequences.
    pub channels: usize,
    /// Labels, the background included.
    pub classes: usize,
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

    fn forward(&self, x: Tensor<B, 5>) -> Tensor<B, 5> {
        self.units.iter().fold(x, |x, (conv, norm)| norm.forward(conv.forward(x)))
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

    /// Logits `[batch, classes, ..]` of scans `[batch, channels, ..]`.
    pub fn forward(&self, mut x: Tensor<B, 5>) -> Tensor<B, 5> {
        let mut skips = Vec::new();
        for (encode, down) in self.encode.iter().zip(&self.down) {
            let features = encode.forward(x);
            x = down.forward(features.clone());
            skips.push(features);
        }
        x = self.bottom.forward(x);
        for ((up, decode), skip) in self.up.iter().zip(&self.decode).zip(skips.into_iter().rev()) {
            x = decode.forward(Tensor::cat(vec![up.forward(x), skip], 1));
        }
        self.head.forward(x)
    }

    pub fn save(self, config: &UNetConfig, folder: &Path) -> Result<()> {
        replace_file(&folder.join(WEIGHTS_FILE), |path| {
            Ok(self.save_file(path, &Recorder::new())?)
        })?;
        replace_file(&folder.join(CONFIG_FILE), |path| Ok(config.save(path)?))
    }

    pub fn load(folder: &Path, device: &B::Device) -> Result<(Self, UNetConfig)> {
        let [config_path, weights_path] = [CONFIG_FILE, WEIGHTS_FILE].map(|name| folder.join(name));
        let unreadable = |path: &Path| format!("cannot read {}", path.display());
        let config = UNetConfig::load(&config_path).with_context(|| unreadable(&config_path))?;
        let fresh = Self::new(&config, device);
        let expected = fresh.shapes();
        let loaded = fresh
            .load_file(&weights_path, &Recorder::new(), device)
            .with_context(|| unreadable(&weights_path))?;
        ensure!(
            loaded.shapes() == expected,
            "{} holds another network than {} describes",
            weights_path.display(),
            config_path.display()
        );
        Ok((loaded, config))
    }

    /// Burn loads a record without comparing these.
    fn shapes(&self) -> Vec<Shape> {
        struct Shapes(Vec<Shape>);
        impl<B: Backend> ModuleVisitor<B> for Shapes {
            fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<B, D>>) {
                self.0.push(param.lazy_shape());
            }
        }
        let mut shapes = Shapes(Vec::new());
        self.visit(&mut shapes);
        shapes.0
    }
}
