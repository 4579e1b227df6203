//! The network, and its files.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use burn_convkit::checkpoint::{Origin, load_file};
use burn_convkit::nn::{
    BatchNorm, BatchNormConfig, SparseConv, SparseConvConfig, SparseConvTranspose,
    SparseConvTransposeConfig, SparsePool, SparsePoolConfig,
};
use burn_convkit::sparse::{PoolMode, Sites, SparseError, SparseTensor};
use burn_convkit::{Activation, ConvkitBackend};
use convkit_harness::{CONFIG_FILE, saved_weights};

/// Channels on the finer and the coarser side of each level.
const LEVELS: [[usize; 2]; 3] = [[16, 24], [24, 32], [32, 48]];

#[derive(Config, Debug)]
pub struct UNetConfig {
    /// The LAS code of each logit.
    pub classes: Vec<u8>,
    /// In the units of the files, usually metres.
    pub voxel_size: f64,
    /// Voxels and heights start where this share of a cloud's points lies below, on each axis.
    /// Without it, they start at the cloud's lowest corner.
    pub origin_quantile: Option<f64>,
    /// Heights follow the ground in squares of about this side, by the same quantile in each.
    /// Without it, a cloud has one level.
    pub ground_square_metres: Option<f64>,
    /// The length of the files' unit. Without it, coordinates are taken as they are, as metres.
    pub metres_per_unit: Option<f64>,
}

impl UNetConfig {
    pub fn origin_share(&self) -> f64 {
        self.origin_quantile.unwrap_or(0.0)
    }

    /// The same voxels, for a file whose unit is this many metres.
    pub fn in_unit(self, metres: f64) -> Self {
        let Some(own) = self.metres_per_unit else { return self };
        Self { voxel_size: self.voxel_size * (own / metres), metres_per_unit: Some(metres), ..self }
    }

    fn is_usable(&self) -> bool {
        let lengths = [Some(self.voxel_size), self.ground_square_metres, self.metres_per_unit];
        (1..=256).contains(&self.classes.len())
            && lengths.iter().flatten().all(|length| length.is_finite() && *length > 0.0)
            && (0.0..=1.0).contains(&self.origin_share())
    }
}

/// A convolution with its batch norm and ReLU.
#[derive(Module, Debug)]
struct Unit<B: Backend, C> {
    conv: C,
    norm: BatchNorm<B>,
}

impl<B: ConvkitBackend, C> Unit<B, C> {
    fn activate(&self, convolved: SparseTensor<B>) -> SparseTensor<B> {
        convolved.map_features(|rows| self.norm.forward(rows))
    }
}

#[derive(Module, Debug)]
pub struct UNet<B: Backend> {
    stem: Unit<B, SparseConv<B>>,
    pool: SparsePool,
    encode: Vec<Unit<B, SparseConv<B>>>,
    up: Vec<Unit<B, SparseConvTranspose<B>>>,
    decode: Vec<Unit<B, SparseConv<B>>>,
    head: SparseConv<B>,
}

impl<B: ConvkitBackend> UNet<B> {
    pub fn new(config: &UNetConfig, device: &B::Device) -> Self {
        let norm = |channels| {
            BatchNormConfig::new(channels).with_activation(Activation::Relu).init(device)
        };
        let unit = |channels: [usize; 2], kernel| Unit {
            conv: SparseConvConfig::new(channels, [kernel; 3]).init(device),
            norm: norm(channels[1]),
        };
        let up = |&[fine, coarse]: &[usize; 2]| {
            let config = SparseConvTransposeConfig::new([coarse, fine], [2; 3]).with_stride([2; 3]);
            Unit { conv: config.init(device), norm: norm(fine) }
        };
        Self {
            stem: unit([2, 16], 5),
            pool: SparsePoolConfig::new(PoolMode::Average, [2; 3]).with_stride([2; 3]).init(),
            encode: LEVELS.iter().map(|&channels| unit(channels, 3)).collect(),
            up: LEVELS.iter().rev().map(up).collect(),
            decode: LEVELS.iter().rev().map(|&[fine, _]| unit([2 * fine, fine], 3)).collect(),
            head: SparseConvConfig::new([16, config.classes.len()], [1; 3])
                .with_bias(true)
                .init(device),
        }
    }

    pub fn load(folder: &Path, device: &B::Device) -> Result<(Self, UNetConfig)> {
        let path = folder.join(CONFIG_FILE);
        let config =
            UNetConfig::load(&path).with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(
            config.is_usable(),
            "{} must have 1 to 256 classes, positive lengths, and a quantile from 0 to 1",
            path.display()
        );
        let mut net = Self::new(&config, device);
        load_file(&mut net, saved_weights(folder), Origin::Burn)?;
        Ok((net, config))
    }

    /// Builds every kernel map that [`Self::forward`] will need for `sites`, and uploads it to a GPU.
    pub fn prepare(&self, sites: &Sites, device: &B::Device) -> Result<(), SparseError> {
        let mut x = self.stem.conv.prepare(sites, None)?;
        let mut skips = Vec::new();
        for encode in &self.encode {
            let coarse = encode.conv.prepare(&self.pool.prepare::<B>(&x, None, device)?, None)?;
            skips.push(std::mem::replace(&mut x, coarse));
        }
        for ((up, decode), skip) in self.up.iter().zip(&self.decode).zip(skips.into_iter().rev()) {
            x = decode.conv.prepare(&up.conv.prepare(&x, Some(&skip))?, None)?;
        }
        self.head.prepare(&x, None).map(drop)
    }

    /// Logits `[voxels, classes]`.
    pub fn forward(&self, input: &SparseTensor<B>) -> Result<Tensor<B, 2>, SparseError> {
        let mut x = self.stem.activate(self.stem.conv.forward(input)?);
        let mut skips = Vec::new();
        for encode in &self.encode {
            let coarse = encode.activate(encode.conv.forward(&self.pool.forward(&x)?)?);
            skips.push(std::mem::replace(&mut x, coarse));
        }
        for ((up, decode), skip) in self.up.iter().zip(&self.decode).zip(skips.into_iter().rev()) {
            let fine = up.activate(up.conv.forward(&x, skip.sites())?);
            x = decode.activate(decode.conv.forward(&fine.cat(skip)?)?);
        }
        Ok(self.head.forward(&x)?.features())
    }
}
