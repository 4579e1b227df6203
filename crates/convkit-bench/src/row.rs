//! Row convolution workloads.

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::{module, ops::ConvOptions};
use burn_convkit::ops::{self, RowConvOptions, RowLayout};
use burn_convkit::{Activation, ConvkitBackend};
use serde::Deserialize;

use crate::operator::{bytes, operator, random};
use crate::timing::{Pass, Subject, Work};

#[derive(Clone, Copy, Deserialize)]
pub struct Row {
    input: [usize; 3],
    feature_first: bool,
    kernel: usize,
    padding: (usize, usize),
    #[serde(default)]
    silu: bool,
}

impl Row {
    pub fn subject<B: ConvkitBackend>(self, device: &B::Device) -> Result<Subject> {
        let weight = [self.input[if self.feature_first { 1 } else { 2 }], 1, self.kernel];
        let output = self.options().output_shape(self.input, weight)?;
        let (operands, grad) = (
            [self.input, weight].map(|shape| random::<B, 3>(shape, device)),
            random(output, device),
        );
        Ok(Subject {
            passes: &[Pass::Forward, Pass::Train],
            ours: operator!(operands, grad, move |[x, w]| ops::row_conv(
                x,
                w,
                None,
                self.options()
            )),
            burn: Some(operator!(operands, grad, move |[x, w]| self.by_conv1d(x, w))),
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
    fn by_conv1d<B: Backend>(self, input: Tensor<B, 3>, weight: Tensor<B, 3>) -> Tensor<B, 3> {
        let turn =
            |values: Tensor<B, 3>| if self.feature_first { values } else { values.swap_dims(1, 2) };
        let (input, (before, after)) = (turn(input), self.padding);
        let ([_, channels, steps], padding) = (input.dims(), before.max(after));
        let output =
            module::conv1d(input, weight, None, ConvOptions::new([1], [padding], [1], channels));
        let output =
            turn(output.narrow(2, padding - before, before + steps + after + 1 - self.kernel));
        if self.silu { burn::tensor::activation::silu(output) } else { output }
    }
}
