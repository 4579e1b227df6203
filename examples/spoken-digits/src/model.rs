//! The network, on whole recordings and on a stream.

use burn::nn::loss::CrossEntropyLossConfig;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::train::{ClassificationOutput, InferenceStep, TrainOutput, TrainStep};
use burn_convkit::nn::{RowConv, RowConvConfig, RowConvState, RowPadding};
use burn_convkit::{ConvkitAutodiffBackend, ConvkitBackend};

use crate::batch::Batch;
use crate::spectrogram::BANDS;

const BLOCKS: usize = 3;
const CHANNELS: usize = 64;
const WIDTH: usize = 9;

#[derive(Module, Debug)]
pub struct Recogniser<B: Backend> {
    embed: Linear<B>,
    blocks: Vec<Block<B>>,
    head: Linear<B>,
}

/// Filters along time, then mixes the channels.
#[derive(Module, Debug)]
struct Block<B: Backend> {
    filter: RowConv<B>,
    mix: Linear<B>,
}

impl<B: ConvkitBackend> Recogniser<B> {
    pub fn new(device: &B::Device) -> Self {
        let block = |_| Block {
            filter: RowConvConfig::new(CHANNELS, WIDTH)
                .with_padding(RowPadding::Lookahead)
                .init(device),
            mix: LinearConfig::new(CHANNELS, CHANNELS).init(device),
        };
        Self {
            embed: LinearConfig::new(BANDS, CHANNELS).init(device),
            blocks: (0..BLOCKS).map(block).collect(),
            head: LinearConfig::new(CHANNELS, 10).init(device),
        }
    }

    /// Logits `[batch, 10]`, from the mean over each item's own frames.
    pub fn forward(&self, frames: Tensor<B, 3>, lengths: &[usize]) -> Tensor<B, 2> {
        let [batch, time, _] = frames.dims();
        let device = frames.device();
        let features = self.blocks.iter().fold(self.embed.forward(frames), |x, block| {
            relu(block.mix.forward(block.filter.forward_with_lengths(x, lengths)))
        });
        let shares = lengths
            .iter()
            .flat_map(|&len| (0..time).map(move |step| f32::from(step < len) / len as f32));
        let shares =
            Tensor::from_data(TensorData::new(shares.collect(), [batch, 1, time]), &device);
        self.head.forward(shares.matmul(features).squeeze_dim(1))
    }

    /// The logits of one recording that arrives as `chunks` of frames, each `[1, time, bands]`.
    pub fn stream(&self, chunks: impl Iterator<Item = Tensor<B, 3>>) -> Option<Tensor<B, 2>> {
        let mut states = vec![RowConvState::new(); self.blocks.len()];
        let mut total = None::<Tensor<B, 3>>;
        let mut frames = 0;
        let mut feed =
            |states: &mut [RowConvState<B>], first_block: usize, x: Option<Tensor<B, 3>>| {
                let mut later = self.blocks.iter().zip(states).skip(first_block);
                let features = x.and_then(|x| {
                    later.try_fold(x, |x, (block, state)| {
                        Some(relu(block.mix.forward(block.filter.forward_chunk(x, state)?)))
                    })
                });
                if let Some(features) = features {
                    frames += features.dims()[1];
                    total = Some(total.take().into_iter().fold(features.sum_dim(1), Tensor::add));
                }
            };
        chunks.for_each(|chunk| feed(&mut states, 0, Some(self.embed.forward(chunk))));
        // Each block still owes its last outputs, and the later blocks must see them first.
        for (index, block) in self.blocks.iter().enumerate() {
            let rest = block.filter.flush(&mut states[index]).map(|x| relu(block.mix.forward(x)));
            feed(&mut states, index + 1, rest);
        }
        Some(self.head.forward(total?.squeeze_dim(1) / frames as f64))
    }

    fn classify(&self, Batch { frames, lengths, digits }: Batch<B>) -> ClassificationOutput<B> {
        let logits = self.forward(frames, &lengths);
        let loss = CrossEntropyLossConfig::new()
            .init(&logits.device())
            .forward(logits.clone(), digits.clone());
        ClassificationOutput::new(loss, logits, digits)
    }
}

impl<B: ConvkitAutodiffBackend> TrainStep for Recogniser<B> {
    type Input = Batch<B>;
    type Output = ClassificationOutput<B>;

    fn step(&self, batch: Batch<B>) -> TrainOutput<Self::Output> {
        let output = self.classify(batch);
        TrainOutput::new(self, output.loss.backward(), output)
    }
}

impl<B: ConvkitBackend> InferenceStep for Recogniser<B> {
    type Input = Batch<B>;
    type Output = ClassificationOutput<B>;

    fn step(&self, batch: Batch<B>) -> Self::Output {
        self.classify(batch)
    }
}
