//! Row convolution: for each tap, gather its steps and multiply.

use burn::prelude::*;
use convkit_geometry::Activation;
use convkit_geometry::operator::Output;
use convkit_geometry::row::{Row, RowGeometry, RowGrad, RowGradInputs, RowGrads, RowInputs};

use super::activation::{activate, argument_grad};
use super::kernel::{Floats, Kernel};
use super::long_sums::{Scatter, sum_all, sum_middle};
use crate::tensors::{flatten, indices, reshape, zeros};

impl Kernel for Row {
    fn compute<B: Backend>(&self, inputs: RowInputs<Floats<B>>) -> Output<Floats<B>> {
        let RowInputs { input, weight, bias } = inputs;
        let geometry = &self.geometry;
        let sums = linear(geometry, &padded(geometry, &input), &weight, bias.as_ref());
        Output { output: flat(geometry, activate(geometry.activation(), sums), Side::Output) }
    }
}

impl Kernel for RowGrad {
    fn compute<B: Backend>(&self, inputs: RowGradInputs<Floats<B>>) -> RowGrads<Floats<B>> {
        let RowGradInputs { grad, weight, input, bias } = inputs;
        let Self { geometry, wanted, .. } = self;
        let input = input.map(|input| padded(geometry, &input));
        let mut grad = sequences(geometry, &grad, Side::Output);
        if let Some(input) = &input
            && geometry.activation() != Activation::Identity
        {
            let argument = linear(geometry, input, &weight, bias.as_ref());
            grad = argument_grad(geometry.activation(), argument, grad);
        }
        let input = input.filter(|_| wanted.parameters);
        RowGrads {
            input: wanted.input.then(|| input_grad(geometry, &grad, &weight)),
            weight: input.map(|input| weight_grad(geometry, &grad, &input)),
            bias: wanted.parameters.then(|| flatten(sum_over_steps(grad))),
        }
    }
}

/// Whose steps a tensor has. In a ragged batch, an item's input and output end at different ones.
#[derive(Clone, Copy)]
enum Side {
    Input,
    Output,
}

impl Side {
    fn len_of(self, geometry: &RowGeometry, item: usize) -> usize {
        let [inputs, outputs] = geometry.item_lens(item);
        match self {
            Self::Input => inputs,
            Self::Output => outputs,
        }
    }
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
    flat(geometry, sums.swap_dims(0, 1), Side::Input)
}

fn weight_grad<B: Backend>(
    geometry: &RowGeometry,
    grad: &Tensor<B, 3>,
    input: &Tensor<B, 3>,
) -> Tensor<B, 1> {
    let of_tap = |tap| sum_over_steps(grad.clone() * read_by(geometry, tap, input));
    flatten(Tensor::cat((0..geometry.time().kernel).map(of_tap).collect(), 0).transpose())
}

/// From `[batch, time, channels]` to `[1, channels]`.
fn sum_over_steps<B: Backend>(terms: Tensor<B, 3>) -> Tensor<B, 2> {
    let [batch, steps, channels] = terms.dims();
    sum_middle(reshape(terms, [1, batch * steps, channels]))
}

/// The convolution of the [`padded`] input, with its bias but before the activation.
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
    Tensor::cat(vec![sequences(geometry, input, Side::Input), padding], 1)
}

/// `[batch, time, channels]`, with zeros past each item's end on this `side`.
fn sequences<B: Backend>(
    geometry: &RowGeometry,
    values: &Tensor<B, 1>,
    side: Side,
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
fn flat<B: Backend>(geometry: &RowGeometry, values: Tensor<B, 3>, side: Side) -> Tensor<B, 1> {
    let values = cut_to_lengths(geometry, values, side);
    flatten(if geometry.channels_first() { values.swap_dims(1, 2) } else { values })
}

fn cut_to_lengths<B: Backend>(
    geometry: &RowGeometry,
    values: Tensor<B, 3>,
    side: Side,
) -> Tensor<B, 3> {
    if !geometry.is_ragged() {
        return values;
    }
    let shape @ [batch, steps, _] = values.dims();
    let past_end = (0..batch).flat_map(|item| {
        let len = side.len_of(geometry, item);
        (0..steps).map(move |step| step >= len)
    });
    let mask = Tensor::<B, 3, Bool>::from_data(
        TensorData::new(past_end.collect(), [batch, steps, 1]),
        &values.device(),
    );
    values.mask_fill(mask.expand(shape), 0.0)
}
