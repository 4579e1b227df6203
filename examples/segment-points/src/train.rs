//! Training and testing.

use std::collections::BTreeSet;
use std::f64::consts::TAU;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Steps, cosine_decay, create_folder, replace_file, save_weights};
use fastrand::Rng;

use crate::cloud::Cloud;
use crate::model::{UNet, UNetConfig};
use crate::{generated, las_file, picture};

const LEARNING_RATE: f64 = 5e-3;
const GENERATED_STREETS: usize = 5;

#[derive(clap::Args)]
pub struct Train {
    /// A folder of classified LAS or LAZ files. The first by name is the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the weights, the config, from-above.png, predicted.laz and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Each trains on one whole file, turned by a random angle.
    #[arg(long, default_value = "200")]
    steps: NonZeroUsize,
    /// In the units of the files.
    #[arg(long, default_value_t = 0.5)]
    voxel_size: f64,
    /// Of the initial weights and the angles.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let mut rng = Rng::with_seed(self.seed);
        let mut clouds = match &self.data {
            Some(folder) => las_file::read_folder(folder)?,
            None => (0..GENERATED_STREETS).map(|_| generated::street(&mut rng)).collect(),
        };
        let test_cloud = clouds.remove(0);
        let test = test_cloud.voxelise(self.voxel_size, 0.0)?;
        let classes: BTreeSet<u8> = clouds
            .iter()
            .flat_map(|cloud| &cloud.points)
            .map(|point| point.classification.into())
            .collect();
        let config = UNetConfig::new(classes.into_iter().collect(), self.voxel_size);
        self.out.as_deref().map(create_folder).transpose()?;
        println!("training on {} cloud(s) with the classes {:?}", clouds.len(), config.classes);
        B::seed(device, self.seed);
        let (net, steps) =
            train::<Autodiff<B>>(&clouds, &config, self.steps.get(), &mut rng, device)?;

        let winners = net.forward(&test.tensor(device)?)?.argmax(1).into_data();
        let predicted: Vec<u8> =
            winners.iter::<u32>().map(|logit| config.classes[logit as usize]).collect();
        steps.finish(&[("mean_iou", test.mean_iou(&predicted))], self.out.as_deref())?;

        let Some(out) = &self.out else { return Ok(()) };
        save_weights(net, out)?;
        replace_file(&out.join("config.json"), |path| Ok(config.save(path)?))?;
        let by_point: Vec<u8> =
            test.voxels.point_rows().into_iter().map(|row| predicted[row]).collect();
        let picture = picture::from_above(&test_cloud, &by_point, &config.classes);
        replace_file(&out.join("from-above.png"), |path| Ok(picture.save(path)?))?;
        las_file::write(&out.join("predicted.laz"), &test_cloud, &by_point)
    }
}

/// Adam with a cosine schedule, on the cross-entropy of every voxel.
fn train<B: ConvkitAutodiffBackend>(
    clouds: &[Cloud],
    config: &UNetConfig,
    count: usize,
    rng: &mut Rng,
    device: &B::Device,
) -> Result<(UNet<B::InnerBackend>, Steps)> {
    let mut net = UNet::<B>::new(config, device);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let mut steps = Steps::new(count, count.div_ceil(10))?;
    for (step, cloud) in clouds.iter().cycle().take(count).enumerate() {
        let example = cloud.voxelise(config.voxel_size, TAU * rng.f64())?;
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
