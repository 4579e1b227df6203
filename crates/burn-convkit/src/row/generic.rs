//! Row convolution in plain, differentiable tensor operations: for each tap, select and multiply.

use burn::prelude::*;
use convkit_geometry::row::RowGeometry;
use convkit_geometry::{Activation, Wanted};

use super::functions::call;
use super::options::RowConvOptions;
use crate::flat::{activate, chain, flatten, indices, reshape, zeros};
use crate::long_sums::{Scatter, sum_all, sum_middle};
use crate::operands::tensor;

/// As [`ops::row_conv`](crate::ops::row_conv).
#[track_caller]
pub fn row_conv<B: Backend, const D: usize>(
    input: Tensor<B, D>,
    weight: Tensor<B, 3>,
    bias: Option<Tensor<B, 1>>,
    options: RowConvOptions,
) -> Tensor<B, D> {
    tensor(call(input, weight, bias, &options).generic())
}

const INPUTS: usize = 0;
const OUTPUTS: usize = 1;

pub(crate) fn forward<B: Backend>(
    geometry: &RowGeometry,
    operands: &[Tensor<B, 1>],
) -> Tensor<B, 1> {
    let sums = linear(geometry, &padded(geometry, &operands[0]), &operands[1], operands.get(2));
    flat(geometry, activate(geometry.activation(), sums), OUTPUTS)
}

pub(crate) fn backward<B: Backend>(
    geometry: &RowGeometry,
    wanted: Wanted,
    operands: &[Tensor<B, 1>],
) -> Vec<Tensor<B, 1>> {
    let weight = &operands[1];
    let input = operands.get(2).map(|input| padded(geometry, input));
    let mut grad = sequences(geometry, &operands[0], OUTPUTS);
    if let Some(input) = input.as_ref().filter(|_| geometry.activation() != Activation::Identity) {
        grad = chain(geometry.activation(), linear(geometry, input, weight, operands.get(3)), grad);
    }

    let input_grad = wanted.input.then(|| input_grad(geometry, &grad, weight));
    let input = input.filter(|_| wanted.parameters);
    let parameters = input.map(|input| parameter_grads(geometry, grad, &input));
    input_grad.into_iter().chain(parameters).collect()
}

fn input_grad<B: Backend>(
    geometry: &RowGeometry,
    grad: &Tensor<B, 3>,
    weight: &Tensor<B, 1>,
) -> Tensor<B, 1> {
    let time = geometry.time();
    let [batch, outputs, channels] = grad.dims();
    let mut sums = Scatter::with_spare_row([time.input, batch * channels], grad);
    for tap in 0..time.kernel {
        let terms = (grad.clone() * weights_of(geometry, weight, tap)).swap_dims(0, 1);
        sums = sums.add(&steps_of(geometry, tap), reshape(terms, [outputs, batch * channels]));
    }
    let sums = reshape(sums.total().narrow(0, 0, time.input), [time.input, batch, channels]);
    flat(geometry, sums.swap_dims(0, 1), INPUTS)
}

/// The weight's, then the bias's.
fn parameter_grads<B: Backend>(
    geometry: &RowGeometry,
    grad: Tensor<B, 3>,
    input: &Tensor<B, 3>,
) -> Tensor<B, 1> {
    let [batch, outputs, channels] = grad.dims();
    let total = |terms| sum_middle(reshape::<B, 3, 3>(terms, [1, batch * outputs, channels]));
    let of_tap = |tap| total(grad.clone() * read_by(geometry, tap, input));
    let weight_grad = Tensor::cat((0..geometry.time().kernel).map(of_tap).collect(), 0).transpose();
    Tensor::cat(vec![flatten(weight_grad), flatten(total(grad))], 0)
}

fn linear<B: Backend>(
    geometry: &RowGeometry,
    input: &Tensor<B, 3>,
    weight: &Tensor<B, 1>,
    bias: Option<&Tensor<B, 1>>,
) -> Tensor<B, 3> {
    let term = |tap| read_by(geometry, tap, input) * weights_of(geometry, weight, tap);
    let sums = sum_all((0..geometry.time().kernel).map(term));
    bias.into_iter().fold(sums, |sums, bias| sums + bias.clone().unsqueeze())
}

/// `[1, 1, channels]`.
fn weights_of<B: Backend>(
    geometry: &RowGeometry,
    weight: &Tensor<B, 1>,
    tap: usize,
) -> Tensor<B, 3> {
    flatten(weight.clone().reshape([geometry.channels(), geometry.time().kernel]).narrow(1, tap, 1))
        .unsqueeze()
}

/// What `tap` reads of the [`padded`] input for each output.
fn read_by<B: Backend>(geometry: &RowGeometry, tap: usize, input: &Tensor<B, 3>) -> Tensor<B, 3> {
    input.clone().select(1, indices(steps_of(geometry, tap).into_iter(), &input.device()))
}

/// The step of [`padded`] that `tap` reads for each output.
fn steps_of(geometry: &RowGeometry, tap: usize) -> Vec<usize> {
    let time = geometry.time();
    let step = |output: usize| {
        (output * time.stride).wrapping_add_signed(time.tap_offset(tap)).min(time.input)
    };
    (0..time.output).map(step).collect()
}

/// The input's sequences, with one more step that stands for all the padding.
fn padded<B: Backend>(geometry: &RowGeometry, input: &Tensor<B, 1>) -> Tensor<B, 3> {
    let padding = zeros([geometry.batch(), 1, geometry.channels()], input);
    Tensor::cat(vec![sequences(geometry, input, INPUTS), padding], 1)
}

/// `[batch, time, channels]`, with zeros past each item's end on this `side`.
fn sequences<B: Backend>(
    geometry: &RowGeometry,
    values: &Tensor<B, 1>,
    side: usize,
) -> Tensor<B, 3> {
    let batch = geometry.batch();
    let channels = geometry.channels();
    let steps = values.dims()[0] / (batch * channels);
    let values = match geometry.channels_first() {
        true => values.clone().reshape([batch, channels, steps]).swap_dims(1, 2),
        false => values.clone().reshape([batch, steps, channels]),
    };
    cut_to_lengths(geometry, values, side)
}

/// The inverse of [`sequences`].
fn flat<B: Backend>(geometry: &RowGeometry, values: Tensor<B, 3>, side: usize) -> Tensor<B, 1> {
    let values = cut_to_lengths(geometry, values, side);
    flatten(if geometry.channels_first() { values.swap_dims(1, 2) } else { values })
}

fn cut_to_lengths<B: Backend>(
    geometry: &RowGeometry,
    values: Tensor<B, 3>,
    side: usize,
) -> Tensor<B, 3> {
    if !geometry.is_ragged() {
        return values;
    }
    let shape @ [batch, steps, _] = values.dims();
    let past_end = (0..batch).flat_map(|item| {
        let len = geometry.item_lens(item)[side];
        (0..steps).map(move |step| step >= len)
    });
    let mask = Tensor::<B, 3, Bool>::from_data(
        TensorData::new(past_end.collect(), [batch, steps, 1]),
        &values.device(),
    );
    values.mask_fill(mask.expand(shape), 0.0)
}
