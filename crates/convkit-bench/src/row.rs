//! Row convolution workloads.

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::{module, ops::ConvOptions};
use burn_convkit::ops::{self, RowConvOptions, RowLayout};
use burn_convkit::{Activation, ConvkitBackend};
use serde::Deserialize;

use crate::operator::{DENSE_PASSES, Tensors, bytes, operator};
use crate::timing::{Subject, Work};

#[derive(Clone, Copy, Deserialize)]
pub struct Row {
    input: [usize; 3],
    feature_first: bool,
    kernel: usize,
    padding: (usize, usize),
    #[serde(default)]
    bias: bool,
    #[serde(default)]
    silu: bool,
}

impl Row {
    pub fn subject<B: ConvkitBackend>(self, device: &B::Device) -> Result<Subject> {
        let channels = self.input[if self.feature_first { 1 } else { 2 }];
        let weight = [channels, 1, self.kernel];
        let bias_len = self.bias.then_some(channels);
        let output = self.options().output_shape(self.input, weight)?;
        let tensors = Tensors::<B, _, _, _>::random([self.input, weight], bias_len, output, device);
        Ok(Subject {
            passes: DENSE_PASSES,
            ours: operator!(tensors, move |[x, w], bias| ops::row_conv(x, w, bias, self.options())),
            burn: Some(operator!(tensors, move |[x, w], bias| self.by_conv1d(x, w, bias))),
            work: Work::Bytes(bytes([&self.input, &output])),
        })
    }

    fn options(self) -> RowConvOptions {
        RowConvOptions::new()
            .with_padding(self.padding)
            .with_layout(if self.feature_first {
                RowLayout::ChannelsFirst
            } else {
                RowLayout::ChannelsLast
            })
            .with_activation(if self.silu { Activation::Silu } else { Activation::Identity })
    }

    /// Pads both sides alike and drops the surplus, which is faster than a padded copy.
    fn by_conv1d<B: Backend>(
        self,
        input: Tensor<B, 3>,
        weight: Tensor<B, 3>,
        bias: Option<Tensor<B, 1>>,
    ) -> Tensor<B, 3> {
        let turn =
            |values: Tensor<B, 3>| if self.feature_first { values } else { values.swap_dims(1, 2) };
        let input = turn(input);
        let [_, channels, steps] = input.dims();
        let (before, after) = self.padding;
        let padding = before.max(after);
        let output =
            module::conv1d(input, weight, bias, ConvOptions::new([1], [padding], [1], channels));
        let output =
            turn(output.narrow(2, padding - before, before + steps + after + 1 - self.kernel));
        if self.silu { burn::tensor::activation::silu(output) } else { output }
    }
}
