//! Training and testing.

use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{
    CONFIG_FILE, Job, Steps, WEIGHTS_FILE, cosine_decay, create_folder, save_bytes, save_model,
    save_png,
};
use fastrand::Rng;

use crate::cloud::Voxelised;
use crate::model::{UNet, UNetConfig};
use crate::picture;
use crate::tiles::{Tile, Tiles};

const LEARNING_RATE: f64 = 5e-3;
/// Low enough to lie on the ground, and high enough that false points below it do not matter.
const ORIGIN_QUANTILE: f64 = 0.01;
const PICTURE_FILE: &str = "from-above.png";
const POINTS_FILE: &str = "predicted.laz";

#[derive(clap::Args)]
pub struct Train {
    /// A folder of classified LAS or LAZ files. The first by name that has points is the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the weights, the config, from-above.png, predicted.laz and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Each trains on one whole file, turned by a random angle.
    #[arg(long, default_value = "200")]
    steps: NonZeroUsize,
    /// In the units of the files. The default is half a metre.
    #[arg(long)]
    voxel_size: Option<f64>,
    /// Of the initial weights and the angles.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        if let Some(size) = self.voxel_size {
            ensure!(
                size.is_finite() && size > 0.0,
                "the voxel size is {size}; it must be positive and finite"
            );
        }
        let mut rng = Rng::with_seed(self.seed);
        let tiles = match &self.data {
            Some(folder) => Tiles::read(folder, self.voxel_size)?,
            None => Tiles::generate(&mut rng, self.voxel_size)?,
        };
        let config = UNetConfig::new(tiles.classes(), tiles.test.voxel_size)
            .with_origin_quantile(Some(ORIGIN_QUANTILE))
            .with_metres_per_unit(Some(tiles.test.unit.in_metres()));

        // Whatever can fail does so now, before any training is lost to it.
        let test = voxelise(&tiles.test, &config, 0.0)?;
        for tile in &tiles.training {
            voxelise(tile, &config, 0.0)?;
        }
        if let Some(out) = &self.out {
            tiles.check_test_file_holds(&config.classes)?;
            prepare_folder(out)?;
        }
        announce(&tiles, &config);

        B::seed(device, self.seed);
        let (net, steps) =
            train::<Autodiff<B>>(&tiles.training, &config, self.steps.get(), &mut rng, device)?;
        let winners = net.forward(&test.tensor(device)?)?.argmax(1).into_data();
        let predicted: Vec<u8> =
            winners.iter::<u32>().map(|logit| config.classes[logit as usize]).collect();
        steps.finish(&[("mean_iou", test.mean_iou(&predicted))], self.out.as_deref())?;

        let Some(out) = &self.out else { return Ok(()) };
        save_model(net, &config, out)?;
        let by_point: Vec<u8> =
            test.voxels.point_rows().into_iter().map(|row| predicted[row]).collect();
        let picture = picture::from_above(&tiles.test.cloud, &by_point, &config.classes);
        save_png(&out.join(PICTURE_FILE), picture)?;
        save_bytes(&out.join(POINTS_FILE), &tiles.predicted_laz(&by_point)?)
    }
}

fn voxelise(tile: &Tile, config: &UNetConfig, angle: f64) -> Result<Voxelised> {
    let voxelised = tile.cloud.voxelise(config, angle);
    voxelised.with_context(|| format!("cannot divide {} into voxels", tile.name))
}

fn prepare_folder(out: &Path) -> Result<()> {
    create_folder(out)?;
    for name in [WEIGHTS_FILE, CONFIG_FILE, PICTURE_FILE, POINTS_FILE, "summary.json"] {
        let path = out.join(name);
        ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
    }
    Ok(())
}

fn announce(tiles: &Tiles, config: &UNetConfig) {
    let test = &tiles.test;
    println!("training on {} cloud(s) with the classes {:?}", tiles.training.len(), config.classes);
    println!(
        "testing on {}, in voxels of {:.3} {}",
        test.name,
        test.voxel_size,
        test.unit.plural()
    );
    let unseen: BTreeSet<_> =
        test.cloud.classes.iter().filter(|class| !config.classes.contains(class)).collect();
    if !unseen.is_empty() {
        println!("no training cloud has the test cloud's classes {unseen:?}, so they will score 0");
    }
}

/// Adam with a cosine schedule, on the cross-entropy of every voxel.
fn train<B: ConvkitAutodiffBackend>(
    tiles: &[Tile],
    config: &UNetConfig,
    count: usize,
    rng: &mut Rng,
    device: &B::Device,
) -> Result<(UNet<B::InnerBackend>, Steps)> {
    let mut net = UNet::<B>::new(config, device);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let mut steps = Steps::new(count, count.div_ceil(10))?;
    for (step, tile) in tiles.iter().cycle().take(count).enumerate() {
        let example = voxelise(tile, config, TAU * rng.f64())?;
        let one_hot = example
            .classes
            .iter()
            .flat_map(|class| config.classes.iter().map(move |known| f32::from(known == class)));
        let truth =
            TensorData::new(one_hot.collect(), [example.classes.len(), config.classes.len()]);
        let rate = LEARNING_RATE * cosine_decay(step, count);
        net = steps.run(|| {
            let log_p = log_softmax(net.forward(&example.tensor(device)?)?, 1);
            let loss =
                -(log_p * Tensor::from_data(truth, device)).sum() / example.classes.len() as f64;
            let grads = GradientsParams::from_grads(loss.backward(), &net);
            Ok((optimizer.step(rate, net, grads), loss))
        })?;
    }
    Ok((net.valid(), steps))
}
