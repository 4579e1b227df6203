//! Training, testing and the replay.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::lr_scheduler::LrScheduler;
use burn::lr_scheduler::cosine::{CosineAnnealingLrScheduler, CosineAnnealingLrSchedulerConfig};
use burn::module::AutodiffModule;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::train::logger::InMemoryMetricLogger;
use burn::train::metric::LossMetric;
use burn::train::{Learner, SupervisedTraining};
use burn_convkit::parallel::Alone;
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Plan, Recipe, Run, is_near_guessing, rng_of};
use fastrand::Rng;

use crate::batch::{Batch, Padder, Utterance, padded};
use crate::model::Recogniser;
use crate::optimizer::Shared;
use crate::progress::Progress;
use crate::recording::Recording;
use crate::spectrogram::{RATE, Spectrogram};
use crate::{generated, recording};

const LEARNING_RATE: f64 = 1e-2;
const BATCH_SIZE: usize = 16;
const TEST_TAKES: usize = 5;
/// 20 ms.
const CHUNK: usize = RATE / 50;

#[derive(clap::Args)]
pub struct Train {
    /// A folder of {digit}_{speaker}_{take}.wav. Takes 0 to 4 are the test set.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Where to write the weights and a checkpoint after each epoch, then summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Go on from the checkpoint in --out, if there is one.
    #[arg(long, requires = "out")]
    resume: bool,
    /// Passes over the training recordings.
    #[arg(long, default_value = "20")]
    epochs: NonZeroUsize,
    /// Of the initial weights and the order of the recordings.
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

impl Job for Train {
    type Output = ();

    fn run<B: ConvkitBackend>(self, device: &B::Device) -> Result<()> {
        let recordings = match &self.data {
            Some(folder) => recording::read_folder(folder)?,
            None => generated::recordings(&mut Rng::with_seed(self.seed)),
        };
        let (test, train): (Vec<_>, Vec<_>) =
            recordings.iter().partition(|recording| recording.take < TEST_TAKES);
        ensure!(
            !test.is_empty() && !train.is_empty(),
            "found {} recording(s) of takes 0 to 4 for testing and {} of later takes for training; both are needed",
            test.len(),
            train.len()
        );
        println!("training on {} recordings, testing on {}", train.len(), test.len());
        let [training, testing] =
            [&train, &test].map(|set| set.iter().copied().map(Utterance::new).collect::<Vec<_>>());
        B::seed(device, self.seed);
        let run = self.learn::<Autodiff<B>>(self.plan(&train), &training, &testing, device)?;
        let (net, mut outcome) = run.finish().context("a process that is alone has the result")?;

        let right = testing.chunks(BATCH_SIZE).map(|items| {
            let Batch::<B> { frames, lengths, digits } = Padder.batch(items.to_vec(), device);
            net.forward(frames, &lengths)
                .argmax(1)
                .squeeze_dim(1)
                .equal(digits)
                .int()
                .sum()
                .into_scalar()
                .elem::<f64>()
        });
        let accuracy = right.sum::<f64>() / test.len() as f64;
        outcome.report(&[("accuracy", accuracy)])?;
        let count = |digit| test.iter().filter(|recording| recording.digit == digit).count();
        let guess = (0..10).map(count).max().unwrap_or(0) as f64 / test.len() as f64;
        if is_near_guessing(accuracy, guess) {
            println!(
                "warning: the network learned nothing: always answering the commonest digit scores {guess:.3}; \
                 train for more --epochs"
            );
        }
        replay(&net, test[0], device)
    }
}

impl Train {
    fn plan(&self, train: &[&Recording]) -> Plan<'_> {
        let recipe = Recipe::new("spoken-digits")
            .with_checksum(
                "recordings",
                train.iter().flat_map(|recording| recording.samples.iter().copied()),
            )
            .with_checksum("digits", train.iter().map(|recording| recording.digit as f32))
            .with("--seed", self.seed);
        let steps_per_epoch = train.len().div_ceil(BATCH_SIZE);
        Plan {
            out: self.out.as_deref(),
            resume: self.resume,
            recipe,
            steps: self.epochs.get().saturating_mul(steps_per_epoch),
            steps_per_epoch,
            adam: AdamConfig::new(),
            config: None,
            results: &[],
        }
    }

    /// A `Learner` takes one epoch at a time. Its own checkpoints would not restore the order of the
    /// recordings, and a stop can leave them half written.
    fn learn<B: ConvkitAutodiffBackend>(
        &self,
        plan: Plan,
        train: &[Utterance],
        test: &[Utterance],
        device: &B::Device,
    ) -> Result<Run<B, Recogniser<B>>> {
        let per_epoch = plan.steps_per_epoch;
        let schedule = CosineAnnealingLrSchedulerConfig::new(LEARNING_RATE, plan.steps);
        let mut schedule = schedule.init().map_err(anyhow::Error::msg)?;
        let mut run = Run::start(plan, Recogniser::new(device), &mut Alone, device)?;
        for epoch in 0..self.epochs.get() {
            if epoch * per_epoch == run.steps.done() {
                let mut shuffled = train.to_vec();
                rng_of(self.seed, epoch).shuffle(&mut shuffled);
                learn_an_epoch(&mut run, schedule, shuffled, test.to_vec(), device)?;
                run.save()?;
            }
            for _ in 0..per_epoch {
                schedule.step();
            }
        }
        Ok(run)
    }
}

fn learn_an_epoch<B: ConvkitAutodiffBackend>(
    run: &mut Run<B, Recogniser<B>>,
    schedule: CosineAnnealingLrScheduler,
    train: Vec<Utterance>,
    test: Vec<Utterance>,
    device: &B::Device,
) -> Result<()> {
    let train = DataLoaderBuilder::new(Padder)
        .batch_size(BATCH_SIZE)
        .set_device(device.clone())
        .build(InMemDataset::new(train));
    let test = DataLoaderBuilder::new(Padder)
        .batch_size(BATCH_SIZE)
        .set_device(device.clone())
        .build(InMemDataset::new(test));
    let optimizer = Shared::new(run.optimizer.clone());
    let learner = Learner::new(run.net.clone(), optimizer.clone(), schedule);

    // With these two loggers, the learner writes nothing into its folder.
    let training = SupervisedTraining::new(".", train, test)
        .with_application_logger(None)
        .with_metric_logger(InMemoryMetricLogger::new())
        .metric_train_numeric(LossMetric::new());
    let (finished, steps) = std::sync::mpsc::channel();
    let progress = Progress::new(run.steps.clone(), training.interrupter(), finished);
    let mut result = training.renderer(progress).launch(learner);
    result.renderer.manual_close();

    run.steps = steps.recv()??;
    run.net = Recogniser::from_inner(result.model);
    run.optimizer = optimizer.lock().clone();
    Ok(())
}

/// Feeds a recording in as a microphone would, and compares the answer with that for the whole.
fn replay<B: ConvkitBackend>(
    net: &Recogniser<B>,
    recording: &Recording,
    device: &B::Device,
) -> Result<()> {
    let frames = Spectrogram::new().push(&recording.samples);
    let whole = net.forward(padded(&[&frames], device), &[frames.len()]);

    let mut spectrogram = Spectrogram::new();
    let chunks = recording.samples.chunks(CHUNK).map(|samples| spectrogram.push(samples));
    let chunks =
        chunks.filter(|frames| !frames.is_empty()).map(|frames| padded(&[&frames], device));
    let streamed = net.stream(chunks).context("the recording has no frame")?;

    let [at_once, in_chunks] =
        [&whole, &streamed].map(|logits| logits.clone().argmax(1).into_scalar().elem::<i64>());
    let [difference, largest] = [whole.clone() - streamed, whole]
        .map(|values| values.abs().max().into_scalar().elem::<f64>());
    println!(
        "a {} is heard as {at_once} at once, and as {in_chunks} in {} chunks of 20 ms; the logits differ by {difference:.0e}",
        recording.digit,
        recording.samples.len().div_ceil(CHUNK)
    );
    ensure!(difference <= 1e-4 * largest, "streaming changed the answer");
    Ok(())
}
