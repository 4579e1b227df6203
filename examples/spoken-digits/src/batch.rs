//! Recordings of different lengths as one padded batch.

use std::sync::Arc;

use burn::data::dataloader::batcher::Batcher;
use burn::prelude::*;

use crate::recording::Recording;
use crate::spectrogram::{BANDS, Frame, Spectrogram};

#[derive(Clone, Debug)]
pub struct Utterance {
    digit: usize,
    frames: Arc<[Frame]>,
}

impl Utterance {
    pub fn new(recording: &Recording) -> Self {
        Self { digit: recording.digit, frames: Spectrogram::new().push(&recording.samples).into() }
    }
}

#[derive(Clone, Debug)]
pub struct Batch<B: Backend> {
    /// `[batch, time, bands]`.
    pub frames: Tensor<B, 3>,
    pub lengths: Vec<usize>,
    pub digits: Tensor<B, 1, Int>,
}

pub struct Padder;

impl<B: Backend> Batcher<B, Utterance, Batch<B>> for Padder {
    fn batch(&self, items: Vec<Utterance>, device: &B::Device) -> Batch<B> {
        let digits: Vec<i32> = items.iter().map(|item| item.digit as i32).collect();
        let sequences: Vec<&[Frame]> = items.iter().map(|item| &*item.frames).collect();
        Batch {
            frames: padded(&sequences, device),
            lengths: sequences.iter().map(|frames| frames.len()).collect(),
            digits: Tensor::from_ints(digits.as_slice(), device),
        }
    }
}

pub fn padded<B: Backend>(sequences: &[&[Frame]], device: &B::Device) -> Tensor<B, 3> {
    let longest = sequences.iter().map(|frames| frames.len()).fold(1, usize::max);
    let mut values = vec![0.0; sequences.len() * longest * BANDS];
    for (item, frames) in values.chunks_mut(longest * BANDS).zip(sequences) {
        item[..frames.len() * BANDS].copy_from_slice(frames.as_flattened());
    }
    Tensor::from_data(TensorData::new(values, [sequences.len(), longest, BANDS]), device)
}
