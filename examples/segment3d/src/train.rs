//! Training and testing.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Steps, create_folder, replace_file};
use fastrand::Rng;

use crate::dataset::Dataset;
use crate::model::UNet;
use crate::{generated, picture};

const LEARNING_RATE: f64 = 2e-3;
const GENERATED_VOLUMES: usize = 60;

#[derive(clap::Args)]
pub struct Train {
    /// A folder with images/ and labels/ of NIfTI files. The last fifth by name is the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the weights, the config, slices.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Passes over the training scans. Some seeds take more than five to tell similar classes apart.
    #[arg(long, default_value = "10")]
    epochs: NonZeroUsize,
    /// Of the initial weights and the order of the scans.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let mut rng = Rng::with_seed(self.seed);
        let data = match &self.data {
            Some(folder) => Dataset::read(folder)?,
            None => {
                Dataset::new((0..GENERATED_VOLUMES).map(|_| generated::volume(&mut rng)).collect())?
            }
        };
        self.out.as_deref().map(create_folder).transpose()?;
        println!("training on {} scans, testing on {}", data.train.len(), data.test.len());
        B::seed(device, self.seed);
        let (net, steps) = train::<Autodiff<B>>(&data, self.epochs.get(), &mut rng, device)?;

        let predictions: Vec<_> =
            data.test.iter().map(|example| example.scan.segment(&net, device)).collect();
        let scores: Vec<f64> = data
            .test
            .iter()
            .zip(&predictions)
            .flat_map(|(example, labels)| example.dice(labels, data.config.classes))
            .collect();
        let dice =
            if scores.is_empty() { 1.0 } else { scores.iter().sum::<f64>() / scores.len() as f64 };

        steps.finish(&[("dice", dice)], self.out.as_deref())?;
        let Some(out) = &self.out else { return Ok(()) };
        net.save(&data.config, out)?;
        replace_file(&out.join("slices.png"), |path| {
            Ok(picture::slices(&data.test, &predictions).save(path)?)
        })
    }
}

/// Adam on one whole scan at a time.
fn train<B: ConvkitAutodiffBackend>(
    data: &Dataset,
    epochs: usize,
    rng: &mut Rng,
    device: &B::Device,
) -> Result<(UNet<B::InnerBackend>, Steps)> {
    let mut net = UNet::<B>::new(&data.config, device);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let mut examples: Vec<_> = data
        .train
        .iter()
        .map(|example| (example.scan.tensor(device), example.one_hot(data.config.classes, device)))
        .collect();

    let mut steps = Steps::new(epochs * examples.len(), examples.len())?;
    for _ in 0..epochs {
        rng.shuffle(&mut examples);
        for (scan, truth) in &examples {
            net = steps.run(|| {
                let loss = loss(net.forward(scan.clone()), truth.clone());
                let grads = GradientsParams::from_grads(loss.backward(), &net);
                Ok((optimizer.step(LEARNING_RATE, net, grads), loss))
            })?;
        }
    }
    Ok((net.valid(), steps))
}

/// Cross-entropy, plus one minus the mean soft Dice of the classes other than the background.
fn loss<B: Backend>(logits: Tensor<B, 5>, truth: Tensor<B, 5>) -> Tensor<B, 1> {
    let [logits, truth] =
        [logits, truth].map(|one_scan| one_scan.flatten::<3>(2, 4).squeeze_dim::<2>(0));
    let voxels = truth.dims()[1] as f64;
    let log_p = log_softmax(logits, 0);
    let cross_entropy = -(log_p.clone() * truth.clone()).sum() / voxels;
    let p = log_p.exp();
    // The small term is for a class that is absent and confidently predicted so.
    let soft_dice = (p.clone() * truth.clone()).sum_dim(1) * 2.0 / ((p + truth).sum_dim(1) + 1e-6);
    cross_entropy + 1.0 - soft_dice.slice(1..).mean()
}
