//! Training and testing.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::optim::{AdamConfig, GradientsAccumulator, GradientsParams, Optimizer};
use burn::prelude::*;
use burn::tensor::activation::log_softmax;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Steps, create_folder, save_model, save_png};
use fastrand::Rng;

use crate::alignment::{Aligner, AlignmentOptions};
use crate::dataset::Dataset;
use crate::model::UNet;
use crate::operators::Operators;
use crate::orientation::Orientation;
use crate::scan::Labelled;
use crate::team::TeamOptions;
use crate::{generated, picture};

const LEARNING_RATE: f64 = 2e-3;
const GENERATED_VOLUMES: usize = 60;

#[derive(clap::Args)]
pub struct Train {
    /// NIfTI files in images/ and labels/, or imagesTr/ and labelsTr/. The last fifth is for testing.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the config and the weights after each epoch, then slices.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Passes over the training scans. Some seeds take more than five to tell similar classes apart.
    #[arg(long, default_value = "10")]
    epochs: NonZeroUsize,
    /// Of the initial weights and the order of the scans.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Scans in a step, over all processes. Default: one for each process.
    #[arg(long)]
    batch: Option<NonZeroUsize>,
    /// Whose operators to train with.
    #[arg(long, value_enum, default_value_t)]
    operators: Operators,
    #[command(flatten)]
    alignment: AlignmentOptions,
    #[command(flatten)]
    team: TeamOptions,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let mut rng = Rng::with_seed(self.seed);
        let mut aligner = Aligner::new(self.alignment);
        let data = match &self.data {
            Some(folder) => Dataset::read(folder, &mut aligner)?,
            None => {
                let volumes = (0..GENERATED_VOLUMES).map(|_| generated::volume(&mut rng));
                Dataset::new(volumes.collect(), Some(Orientation::RAS))?
            }
        };
        if self.team.is_leader() {
            aligner.print_assumptions();
            self.out.as_deref().map(create_folder).transpose()?;
            println!("training on {} scans, testing on {}", data.train.len(), data.test.len());
        }
        B::seed(device, self.seed);
        let (net, steps) = self.train::<Autodiff<B>>(&data, &mut rng, device)?;
        if !self.team.is_leader() {
            return Ok(());
        }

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
        save_png(&out.join("slices.png"), picture::slices(&data.test, &predictions))
    }
}

impl Train {
    /// Adam on the mean loss of a batch. Scans differ in size, so each goes through by itself.
    fn train<B: ConvkitAutodiffBackend>(
        &self,
        data: &Dataset,
        rng: &mut Rng,
        device: &B::Device,
    ) -> Result<(UNet<B::InnerBackend>, Steps)> {
        let epochs = self.epochs.get();
        let batch_size = self.batch.unwrap_or(self.team.processes).get();
        let mut net = UNet::<B>::new(&data.config, device);
        let scans = data.train.len();
        let backend = B::name(device);
        let recipe = format!(
            "{scans} scans with the checksum {:x}, {} parameters, {epochs} epochs, batch {batch_size}, seed {}, {backend}",
            data.checksum(),
            net.num_params(),
            self.seed
        );
        let mut team = self.team.join(&recipe)?;
        // Parameters are drawn at first use, which for a process without a scan would be in another order.
        net = net.fork(device);

        let mut optimizer = AdamConfig::new().with_epsilon(1e-8).init();
        let tensors = |example: &Labelled| {
            (example.scan.tensor(device), example.one_hot(data.config.classes, device))
        };
        let mut order: Vec<_> = data.train.iter().collect();
        let per_epoch = scans.div_ceil(batch_size);
        let mut steps = Steps::new(epochs * per_epoch, per_epoch)?.shown(self.team.is_leader());
        for _ in 0..epochs {
            rng.shuffle(&mut order);
            for batch in order.chunks(batch_size) {
                let own: Vec<_> = team.share(batch).copied().map(tensors).collect();
                net = steps.run(|| {
                    let mut grads = GradientsAccumulator::new();
                    let mut total = Tensor::zeros([1], device);
                    for (scan, truth) in own {
                        let loss =
                            loss(net.forward(scan, self.operators), truth) / batch.len() as f64;
                        grads.accumulate(&net, GradientsParams::from_grads(loss.backward(), &net));
                        total = total + loss.inner();
                    }
                    let (grads, total) = team.sum(&net, grads.grads(), total)?;
                    Ok((optimizer.step(LEARNING_RATE, net, grads), total))
                })?;
            }
            if let Some(out) = self.out.as_deref().filter(|_| self.team.is_leader()) {
                save_model(net.valid(), &data.config, out)?;
            }
        }
        Ok((net.valid(), steps))
    }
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
