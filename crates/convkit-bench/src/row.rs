//! Row convolution workloads.

use anyhow::Result;
use burn::prelude::*;
use burn::tensor::{module, ops::ConvOptions};
use burn_convkit::ops::{self, RowConvOptions, RowLayout};
use burn_convkit::{Activation, ConvkitBackend};
use convkit_workloads::layer::Row;

use crate::operator::{DENSE_PASSES, Tensors, bytes, operator};
use crate::timing::{Subject, Work};

pub fn subject<B: ConvkitBackend>(row: Row, device: &B::Device) -> Result<Subject> {
    let channels = row.channels();
    let weight = [channels, 1, row.kernel];
    let bias_len = row.bias.then_some(channels);
    let output = options(row).output_shape(row.input, weight)?;
    let tensors = Tensors::<B, _, _, _>::random([row.input, weight], bias_len, output, device);
    Ok(Subject {
        passes: DENSE_PASSES,
        ours: operator!(tensors, move |[x, w], bias| ops::row_conv(x, w, bias, options(row))),
        burn: Some(operator!(tensors, move |[x, w], bias| by_conv1d(row, x, w, bias))),
        work: Work::Bytes(bytes([&row.input, &output])),
    })
}

fn options(row: Row) -> RowConvOptions {
    RowConvOptions::new()
        .with_padding(row.padding)
        .with_layout(if row.feature_first {
            RowLayout::ChannelsFirst
        } else {
            RowLayout::ChannelsLast
        })
        .with_activation(if row.silu { Activation::Silu } else { Activation::Identity })
}

/// Pads both sides alike and drops the surplus, which is faster than a padded copy.
fn by_conv1d<B: Backend>(
    row: Row,
    input: Tensor<B, 3>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
) -> Tensor<B, 3> {
    let turn =
        |values: Tensor<B, 3>| if row.feature_first { values } else { values.swap_dims(1, 2) };
    let input = turn(input);
    let [_, channels, steps] = input.dims();
    let (before, after) = row.padding;
    let padding = before.max(after);
    let output =
        module::conv1d(input, weight, bias, ConvOptions::new([1], [padding], [1], channels));
    let output = turn(output.narrow(2, padding - before, before + steps + after + 1 - row.kernel));
    if row.silu { burn::tensor::activation::silu(output) } else { output }
}
