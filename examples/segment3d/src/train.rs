//! Training and testing.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::config::config_to_json;
use burn::optim::AdamConfig;
use burn_convkit::parallel::Team;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Loaders, Outcome, Plan, ProcessOptions, Recipe, Run, Share, png};

use crate::batches::{Batch, Batches};
use crate::dataset::{DataOptions, Dataset};
use crate::dice::Dice;
use crate::loss::loss;
use crate::model::UNet;
use crate::operators::Operators;
use crate::picture::Picture;
use crate::segment::{OVERLAP, segment};

const LEARNING_RATE: f64 = 2e-3;
/// After these, the rate falls with the root of the step, down to a share of what it was.
const STEPS_AT_FULL_RATE: f64 = 200.0;
const LEAST_SHARE_OF_RATE: f64 = 0.25;
const PICTURE_FILE: &str = "slices.png";

#[derive(clap::Args)]
pub struct Train {
    #[command(flatten)]
    data: DataOptions,
    /// Where to write the model and a checkpoint after each epoch, then slices.png and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one.
    #[arg(long, requires = "out")]
    resume: bool,
    /// Passes over the training scans.
    #[arg(long, default_value = "10")]
    epochs: NonZeroUsize,
    /// Of the initial weights, the order of the scans and the patches.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Patches in a step, over all processes. Default: one for each process.
    #[arg(long)]
    batch: Option<NonZeroUsize>,
    /// Whose operators to train with.
    #[arg(long, value_enum, default_value_t)]
    operators: Operators,
    #[command(flatten)]
    loaders: Loaders,
    #[command(flatten)]
    processes: ProcessOptions,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        self.processes.in_team(|team| {
            let is_leader = team.rank() == 0;
            let data = Dataset::survey(&self.data, self.seed, is_leader)?;
            if is_leader {
                announce(&data);
            }
            B::seed(device, self.seed);
            let trained = self.train::<Autodiff<B>>(&data, team, device)?;
            trained.finish().map_or(Ok(()), |(net, outcome)| test(&net, &data, outcome, device))
        })
    }
}

impl Train {
    fn train<B: ConvkitAutodiffBackend>(
        &self,
        data: &Dataset,
        team: &mut dyn Team,
        device: &B::Device,
    ) -> Result<Run<B, UNet<B>>> {
        let size = self.batch.map_or(team.size(), usize::from);
        let batches = Batches { data, size, seed: self.seed, share: Share::of(team) };
        let net = UNet::new(&data.config, device).expecting(&data.class_shares, device);
        let mut run = Run::start(self.plan(&batches), net, team, device)?;

        let groups = run.steps.done() / data.patches
            ..self.epochs.get().saturating_mul(batches.groups_per_epoch());
        std::thread::scope(|scope| {
            for group in self.loaders.load(scope, groups, move |number| batches.of_group(number)) {
                for Batch { size, own } in group? {
                    let tensors = own
                        .into_iter()
                        .map(|patch| patch.into_tensors(data.config.classes, device));
                    let rate = learning_rate(run.steps.done());
                    run.step(team, rate, size, Vec::from_iter(tensors), |net, [scan, truth]| {
                        Ok(loss(net.forward(scan, self.operators), truth))
                    })?;
                }
            }
            Ok(run)
        })
    }

    fn plan(&self, batches: &Batches) -> Plan<'_> {
        let data = batches.data;
        let spacing =
            data.config.spacing.map_or("of each scan".into(), |common| common.to_string());
        let recipe = Recipe::new("segment3d")
            .with("scans", format!("{} with the checksum {:x}", data.train.len(), data.checksum))
            .with("classes", data.config.classes)
            .with("spacing", spacing)
            .with("--patch", data.patch)
            .with("--patches", data.patches)
            .with("--batch", batches.size)
            .with("--seed", self.seed);
        let steps_per_epoch = batches.groups_per_epoch().saturating_mul(data.patches);
        Plan {
            out: self.out.as_deref(),
            resume: self.resume,
            recipe,
            steps: self.epochs.get().saturating_mul(steps_per_epoch),
            steps_per_epoch,
            adam: AdamConfig::new().with_epsilon(1e-8),
            config: Some(config_to_json(&data.config)),
            results: &[PICTURE_FILE],
        }
    }
}

/// It does not depend on the run's length, so a finished run can be resumed with more epochs.
fn learning_rate(step: usize) -> f64 {
    LEARNING_RATE * (STEPS_AT_FULL_RATE / (step + 1) as f64).sqrt().clamp(LEAST_SHARE_OF_RATE, 1.0)
}

fn announce(data: &Dataset) {
    println!("training on {} scans, testing on {}", data.train.len(), data.test.len());
    if let Some(spacing) = data.config.spacing {
        println!("every scan is resampled to voxels of {spacing}");
    }
}

/// Each test scan is labelled as `predict` would, and scored on its own voxels.
fn test<B: ConvkitBackend>(
    net: &UNet<B>,
    data: &Dataset,
    mut outcome: Outcome,
    device: &B::Device,
) -> Result<()> {
    let mut dice = Dice::default();
    let mut picture = Picture::default();
    for source in &data.test {
        let example = data.read(source)?;
        let slice = Picture::slice_of(&example);
        let predicted = segment(net, &data.config, example.scan, OVERLAP, device)?;
        dice.add(&example.labels, &predicted);
        picture.add(slice, &example.labels, &predicted);
    }
    outcome.report(&[("dice", dice.mean())])?;
    dice.warning().inspect(|warning| println!("{warning}"));
    outcome.save(PICTURE_FILE, || png(picture.draw()))
}
