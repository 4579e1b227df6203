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
use burn_convkit::sparse::Sites;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{
    CONFIG_FILE, Job, Steps, WEIGHTS_FILE, cosine_decay, create_folder, save_bytes, save_model,
    save_png,
};
use fastrand::Rng;

use crate::cloud::Voxelised;
use crate::loader::load_ahead;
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
    /// Threads that build the kernel maps of later steps. The default is 2 on a GPU, and otherwise 0.
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    #[arg(default_value_ifs([("backend", "wgpu", "2"), ("backend", "cuda", "2")]))]
    loaders: u8,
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
        let angles: Vec<f64> = (0..self.steps.get()).map(|_| TAU * rng.f64()).collect();
        let (net, steps) =
            train::<Autodiff<B>>(&tiles.training, &config, &angles, self.loaders.into(), device)?;
        let winners = net.forward(&test.tensor(test.sites()?, device)?)?.argmax(1).into_data();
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

/// Adam with a cosine schedule. Each step takes the next tile, turned by the next of the `angles`.
fn train<B: ConvkitAutodiffBackend>(
    tiles: &[Tile],
    config: &UNetConfig,
    angles: &[f64],
    loaders: usize,
    device: &B::Device,
) -> Result<(UNet<B::InnerBackend>, Steps)> {
    let count = angles.len();
    let example = |step: usize| voxelise(&tiles[step % tiles.len()], config, angles[step]);
    let mut net = UNet::<B>::new(config, device);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let mut steps = Steps::new(count, count.div_ceil(10))?;
    let mut learn = |net: UNet<B>, step: usize, example: &Voxelised, sites: Sites| -> Result<_> {
        let loss = cross_entropy(net.forward(&example.tensor(sites, device)?)?, example, config);
        let grads = GradientsParams::from_grads(loss.backward(), &net);
        Ok((optimizer.step(LEARNING_RATE * cosine_decay(step, count), net, grads), loss))
    };
    if loaders == 0 {
        for step in 0..count {
            let example = example(step)?;
            net = steps.run(|| learn(net, step, &example, example.sites()?))?;
        }
        return Ok((net.valid(), steps));
    }

    // The maps depend only on the layers' shapes, so this copy serves however the weights change.
    let layers = net.clone();
    let load = move |step| -> Result<(Voxelised, Sites)> {
        let example = example(step)?;
        let sites = example.sites()?;
        layers.prepare(&sites, device)?;
        Ok((example, sites))
    };
    std::thread::scope(|scope| {
        let mut loaded = load_ahead(scope, loaders, count, load);
        for step in 0..count {
            // Any wait for a loader counts towards the step's time.
            net = steps.run(|| {
                let (example, sites) = loaded.next().context("a loader's thread has stopped")??;
                learn(net, step, &example, sites)
            })?;
        }
        Ok((net.valid(), steps))
    })
}

/// The mean over all voxels.
fn cross_entropy<B: Backend>(
    logits: Tensor<B, 2>,
    example: &Voxelised,
    config: &UNetConfig,
) -> Tensor<B, 1> {
    let one_hot = example
        .classes
        .iter()
        .flat_map(|class| config.classes.iter().map(move |known| f32::from(known == class)));
    let truth =
        Tensor::from_data(TensorData::new(one_hot.collect(), logits.dims()), &logits.device());
    -(log_softmax(logits, 1) * truth).sum() / example.classes.len() as f64
}
