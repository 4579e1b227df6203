//! Training, testing and the replay.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use burn::backend::Autodiff;
use burn::data::dataloader::DataLoaderBuilder;
use burn::data::dataloader::batcher::Batcher;
use burn::data::dataset::InMemDataset;
use burn::lr_scheduler::cosine::CosineAnnealingLrSchedulerConfig;
use burn::optim::AdamConfig;
use burn::prelude::*;
use burn::train::logger::InMemoryMetricLogger;
use burn::train::metric::LossMetric;
use burn::train::{Learner, SupervisedTraining};
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};
use convkit_harness::{Job, Steps, create_folder, save_weights};
use fastrand::Rng;

use crate::batch::{Batch, Padder, Utterance, padded};
use crate::model::Recogniser;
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
    /// Where to write the weights and summary.json.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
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
        self.out.as_deref().map(create_folder).transpose()?;
        println!("training on {} recordings, testing on {}", train.len(), test.len());
        let [training, testing] =
            [&train, &test].map(|set| set.iter().copied().map(Utterance::new).collect::<Vec<_>>());
        B::seed(device, self.seed);
        let (net, steps) = self.learn::<Autodiff<B>>(training, testing.clone(), device)?;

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
        steps.finish(&[("accuracy", accuracy)], self.out.as_deref())?;
        self.out.as_deref().map(|out| save_weights(net.clone(), out)).transpose()?;
        replay(&net, test[0], device)
    }
}

impl Train {
    fn learn<B: ConvkitAutodiffBackend>(
        &self,
        train: Vec<Utterance>,
        test: Vec<Utterance>,
        device: &B::Device,
    ) -> Result<(Recogniser<B::InnerBackend>, Steps)> {
        let epochs = self.epochs.get();
        let per_epoch = train.len().div_ceil(BATCH_SIZE);
        let train = DataLoaderBuilder::new(Padder)
            .batch_size(BATCH_SIZE)
            .shuffle(self.seed)
            .set_device(device.clone())
            .build(InMemDataset::new(train));
        let test = DataLoaderBuilder::new(Padder)
            .batch_size(BATCH_SIZE)
            .set_device(device.clone())
            .build(InMemDataset::new(test));
        let schedule = CosineAnnealingLrSchedulerConfig::new(LEARNING_RATE, epochs * per_epoch)
            .init()
            .map_err(anyhow::Error::msg)?;
        let learner =
            Learner::new(Recogniser::<B>::new(device), AdamConfig::new().init(), schedule);

        // With these two loggers, the learner writes nothing into its folder.
        let training = SupervisedTraining::new(".", train, test)
            .with_application_logger(None)
            .with_metric_logger(InMemoryMetricLogger::new())
            .metric_train_numeric(LossMetric::new())
            .num_epochs(epochs);
        let (finished, steps) = std::sync::mpsc::channel();
        let progress = Progress::new(
            Steps::new(epochs * per_epoch, per_epoch)?,
            training.interrupter(),
            finished,
        );
        let mut result = training.renderer(progress).launch(learner);
        result.renderer.manual_close();
        Ok((result.model, steps.recv()??))
    }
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
