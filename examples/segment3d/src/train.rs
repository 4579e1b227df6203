//! Training and testing.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, replace_file};
use fastrand::Rng;
use indicatif::{ProgressBar, ProgressStyle};

use crate::dataset::Dataset;
use crate::model::UNet;
use crate::{generated, picture};

const LEARNING_RATE: f64 = 2e-3;
const GENERATED_VOLUMES: usize = 40;

#[derive(clap::Args)]
pub struct Train {
    /// A folder with images/ and labels/ of NIfTI files. The last fifth by name is the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the weights, the config, slices.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Passes over the training scans.
    #[arg(long, default_value = "5")]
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
        if let Some(out) = &self.out {
            // Now, rather than when the training would be lost.
            std::fs::create_dir_all(out)
                .with_context(|| format!("cannot create the folder {}", out.display()))?;
        }
        println!("training on {} scans, testing on {}", data.train.len(), data.test.len());
        B::seed(device, self.seed);
        let (net, mut steps) = train::<Autodiff<B>>(&data, self.epochs.get(), &mut rng, device)?;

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
        steps.sort();
        let step_ms = steps[steps.len() / 2].as_secs_f64() * 1e3;
        println!("median step {step_ms:.0} ms, test Dice {dice:.3}");

        if let Some(out) = &self.out {
            net.save(&data.config, out)?;
            replace_file(&out.join("slices.png"), |path| {
                Ok(picture::slices(&data.test, &predictions).save(path)?)
            })?;
            let summary = serde_json::json!({ "step_ms": step_ms, "dice": dice });
            replace_file(&out.join("summary.json"), |path| {
                Ok(std::fs::write(path, format!("{summary:#}\n"))?)
            })?;
            println!("wrote {}", out.display());
        }
        Ok(())
    }
}

/// Adam on one whole scan at a time. Returns the network and the time of each step.
fn train<B: ConvkitAutodiffBackend>(
    data: &Dataset,
    epochs: usize,
    rng: &mut Rng,
    device: &B::Device,
) -> Result<(UNet<B::InnerBackend>, Vec<Duration>)> {
    let mut net = UNet::<B>::new(&data.config, device);
    let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
    let mut examples: Vec<_> = data
        .train
        .iter()
        .map(|example| (example.scan.tensor(device), example.one_hot(data.config.classes, device)))
        .collect();
    let style = ProgressStyle::with_template("{bar:40} {pos}/{len} steps, {eta} left, {msg}")?;
    let progress = ProgressBar::new((epochs * examples.len()) as u64).with_style(style);

    let mut steps = Vec::new();
    for epoch in 1..=epochs {
        rng.shuffle(&mut examples);
        let mut total = 0.0;
        for (scan, truth) in &examples {
            let start = Instant::now();
            let loss = loss(net.forward(scan.clone()), truth.clone());
            let grads = GradientsParams::from_grads(loss.backward(), &net);
            net = optimizer.step(LEARNING_RATE, net, grads);
            let loss: f64 = loss.into_scalar().elem();
            B::sync(device)?;
            steps.push(start.elapsed());

            ensure!(loss.is_finite(), "the loss became {loss} in step {}", steps.len());
            total += loss;
            progress.set_message(format!("loss {loss:.3}"));
            progress.inc(1);
        }
        progress
            .suspend(|| println!("epoch {epoch}: mean loss {:.3}", total / examples.len() as f64));
    }
    progress.finish_and_clear();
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
