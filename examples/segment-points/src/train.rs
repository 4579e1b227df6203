//! Training and testing.

use std::f64::consts::TAU;
use std::io::Cursor;
use std::num::{NonZeroU16, NonZeroUsize};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::config::config_to_json;
use burn::optim::AdamConfig;
use burn_convkit::parallel::Team;
use burn_convkit::sparse::Sites;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{
    Job, Loaders, Outcome, Plan, Recipe, Run, Share, cosine_decay, in_team, is_near_guessing, png,
    rng_of,
};
use fastrand::Rng;

use crate::classify::{BLOCK_VOXELS, classify};
use crate::iou::{mean_iou, mean_iou_of_guessing};
use crate::model::UNet;
use crate::picture;
use crate::survey::{Survey, Surveyor};
use crate::tile::Tile;
use crate::voxelised::Voxelised;

const LEARNING_RATE: f64 = 5e-3;
/// The run is saved after each tenth of its steps, and at least this often.
const MOST_STEPS_UNSAVED: usize = 100;
const PICTURE_FILE: &str = "from-above.png";
const POINTS_FILE: &str = "predicted.laz";

#[derive(clap::Args)]
pub struct Train {
    /// A folder of classified LAS or LAZ files. The first by name that has points is the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the model and a checkpoint, then from-above.png, predicted.laz and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one.
    #[arg(long, requires = "out")]
    resume: bool,
    /// Each trains on a batch of blocks, each turned by a random angle.
    #[arg(long, default_value = "200")]
    steps: NonZeroUsize,
    /// Blocks in a step, over all processes. Default: one for each process.
    #[arg(long)]
    batch: Option<NonZeroU16>,
    /// A file with more voxels than this is cut into blocks. A smaller one is one block.
    #[arg(long, value_name = "VOXELS", default_value_t = 100_000)]
    block: usize,
    /// In the units of the files. The default is half a metre.
    #[arg(long)]
    voxel_size: Option<f64>,
    /// Of the initial weights, the order of the blocks and the angles.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    loaders: Loaders,
}

/// A block, and its sites if a loader has built their kernel maps.
type Example = (Voxelised, Option<Sites>);

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        if let Some(size) = self.voxel_size {
            ensure!(
                size.is_finite() && size > 0.0,
                "the voxel size is {size}; it must be positive and finite"
            );
        }
        in_team(|team| {
            let surveyor = Surveyor {
                voxel_size: self.voxel_size,
                block_voxels: self.block,
                shown: team.rank() == 0,
            };
            let survey = match &self.data {
                Some(folder) => {
                    surveyor.read(folder, self.out.as_ref().map(|out| out.join(POINTS_FILE)))?
                }
                None => surveyor.generate(&mut Rng::with_seed(self.seed))?,
            };
            if self.out.is_some() {
                survey.test.file.require_room_for(&survey.config.classes)?;
            }
            B::seed(device, self.seed);
            let trained = self.train::<Autodiff<B>>(&survey, team, device)?;
            trained.finish().map_or(Ok(()), |(net, outcome)| test(&net, &survey, outcome, device))
        })
    }
}

impl Train {
    /// Adam with a cosine schedule.
    fn train<B: ConvkitAutodiffBackend>(
        &self,
        survey: &Survey,
        team: &mut dyn Team,
        device: &B::Device,
    ) -> Result<Run<B, UNet<B>>> {
        let config = &survey.config;
        let batch_size = self.batch.map_or(team.size(), |size| size.get().into());
        let mut run =
            Run::start(self.plan(survey, batch_size), UNet::new(config, device), team, device)?;
        if team.rank() == 0 {
            survey.announce();
        }

        // The maps depend only on the layers' shapes, so this copy serves however the weights change.
        let layers = self.loaders.run_ahead().then(|| run.net.clone());
        let share = Share::of(team);
        let load = move |step: usize| -> Result<Vec<Example>> {
            let turns: Vec<usize> = (step * batch_size..(step + 1) * batch_size).collect();
            let blocks = share.take(&turns).map(|&turn| self.block_of_turn(survey, turn));
            blocks.map(|block| prepared(block?, layers.as_ref(), device)).collect()
        };
        let steps = run.steps.done()..self.steps.get();
        std::thread::scope(|scope| {
            for own in self.loaders.load(scope, steps, load) {
                let rate = LEARNING_RATE * cosine_decay(run.steps.done(), self.steps.get());
                run.step(team, rate, batch_size, own?, |net, (block, sites)| {
                    let sites = sites.map_or_else(|| block.sites(), Ok)?;
                    Ok(block.cross_entropy(net.forward(&block.tensor(sites, device)?)?, config))
                })?;
            }
            Ok(run)
        })
    }

    /// Each pass over the blocks shuffles them, and turns each by a new angle.
    fn block_of_turn(&self, survey: &Survey, turn: usize) -> Result<Voxelised> {
        let mut rng = rng_of(self.seed, turn / survey.blocks.len());
        let mut pass: Vec<_> =
            survey.blocks.iter().map(|&block| (block, TAU * rng.f64())).collect();
        rng.shuffle(&mut pass);
        let (block, angle) = pass[turn % pass.len()];
        Voxelised::new(&survey.store.read(block)?.turned(angle), &survey.config)
    }

    fn plan(&self, survey: &Survey, batch_size: usize) -> Plan<'_> {
        let recipe = Recipe::new("segment-points")
            .with(
                "blocks",
                format!("{} with the checksum {:x}", survey.blocks.len(), survey.checksum()),
            )
            .with("voxels of", survey.config.voxel_size)
            .with("--block", self.block)
            .with("--batch", batch_size)
            .with("--seed", self.seed);
        Plan {
            out: self.out.as_deref(),
            resume: self.resume,
            recipe,
            steps: self.steps.get(),
            steps_per_epoch: self.steps.get().div_ceil(10).min(MOST_STEPS_UNSAVED),
            adam: AdamConfig::new().with_epsilon(1e-8),
            config: Some(config_to_json(&survey.config)),
            results: &[PICTURE_FILE, POINTS_FILE],
        }
    }
}

fn prepared<B: ConvkitBackend>(
    block: Voxelised,
    layers: Option<&UNet<B>>,
    device: &B::Device,
) -> Result<Example> {
    let Some(layers) = layers else { return Ok((block, None)) };
    let sites = block.sites()?;
    layers.prepare(&sites, device)?;
    Ok((block, Some(sites)))
}

/// The test tile is classified as `predict` would, and scored on its voxels.
fn test<B: ConvkitBackend>(
    net: &UNet<B>,
    survey: &Survey,
    mut outcome: Outcome,
    device: &B::Device,
) -> Result<()> {
    let file = &survey.test.file;
    let tile =
        Tile::read(file, survey.test.frame).and_then(|tile| tile.context("its points are gone"));
    let tile = tile.with_context(|| format!("cannot read {} again", file.name))?;
    let predicted = classify(net, &survey.config, &tile, BLOCK_VOXELS, device)?;
    let truth = tile.grid.by_voxel(&tile.cloud.classes);
    let score = mean_iou(truth.iter().copied().zip(predicted.iter().copied()));
    outcome.report(&[("mean_iou", score)])?;
    let guess = mean_iou_of_guessing(&truth);
    if is_near_guessing(score, guess) {
        println!(
            "warning: the network learned nothing: always answering the commonest class scores {guess:.3}; \
             train for more --steps, and check that the files have the same classes"
        );
    }

    let by_point = tile.grid.by_point(&predicted);
    outcome.save(PICTURE_FILE, || {
        png(picture::from_above(&tile.cloud, &by_point, &survey.config.classes))
    })?;
    outcome.save(POINTS_FILE, || {
        let mut bytes = Cursor::new(Vec::new());
        file.write(&mut bytes, tile.in_file_order(&by_point), true)?;
        Ok(bytes.into_inner())
    })
}
