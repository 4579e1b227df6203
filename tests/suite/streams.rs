//! `Conv1d` and `ConvTranspose1d` on a sequence that arrives in chunks.

use burn::backend::{Autodiff, Flex};
use burn::module::Param;
use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::*;
use convkit_geometry::Op;
use convkit_harness::backward_from;
use convkit_reference::Rng;

use crate::plans::plans_on;
use crate::support::*;

type Sequence<B> = Tensor<Autodiff<B>, 3>;

/// Passes each chunk to `step`, and then nothing for the flush.
fn in_chunks<B: Backend>(
    input: Tensor<B, 3>,
    lens: &[usize],
    mut step: impl FnMut(Option<Tensor<B, 3>>) -> Option<Tensor<B, 3>>,
) -> Tensor<B, 3> {
    let [batch, channels, _] = input.dims();
    let mut start = 0;
    let mut outputs = Vec::new();
    for &len in lens {
        let chunk = match len {
            0 => Tensor::empty([batch, channels, 0], &input.device()),
            _ => input.clone().narrow(2, start, len),
        };
        outputs.extend(step(Some(chunk)));
        start += len;
    }
    outputs.extend(step(None));
    Tensor::cat(outputs, 2)
}

fn streamed<B: ConvkitBackend>(
    conv: &Conv1d<B>,
    input: Tensor<B, 3>,
    lens: &[usize],
) -> Tensor<B, 3> {
    let mut state = Conv1dState::new();
    in_chunks(input, lens, |chunk| match chunk {
        Some(chunk) => conv.forward_chunk(chunk, &mut state),
        None => conv.flush(&mut state),
    })
}

fn streamed_up<B: ConvkitBackend>(
    conv: &ConvTranspose1d<B>,
    input: Tensor<B, 3>,
    lens: &[usize],
) -> Tensor<B, 3> {
    let mut state = ConvTranspose1dState::new();
    in_chunks(input, lens, |chunk| match chunk {
        Some(chunk) => conv.forward_chunk(chunk, &mut state),
        None => conv.flush(&mut state),
    })
}

/// The output, and the gradients of the input and of `weight`.
fn results<B: Backend>(
    steps: usize,
    weight: &Param<Sequence<B>>,
    forward: impl Fn(Sequence<B>) -> Sequence<B>,
) -> [Vec<f64>; 3] {
    let input = random([2, 4, steps]).require_grad();
    let output = forward(input.clone());
    let grads = backward_from(output.clone(), random(output.dims()));
    [values(output), values(input.grad(&grads).unwrap()), values(weight.grad(&grads).unwrap())]
}

/// Some of them are empty.
fn chunk_lens(rng: &mut Rng) -> Vec<usize> {
    (0..rng.usize(1..7)).map(|_| rng.choice([0, 1, 1, 2, 5, 9]).unwrap()).collect()
}

fn check_convolutions<B: ConvkitBackend>(layers: usize) {
    let mut rng = Rng::with_seed(1);
    let mut checked = 0;
    while checked < layers {
        let stride = rng.usize(1..5);
        let explicit = PaddingConfig1d::Explicit(rng.usize(..6), rng.usize(..6));
        let padding = if stride == 1 && rng.bool() { PaddingConfig1d::Same } else { explicit };
        let modes = [PaddingMode::Zeros, PaddingMode::Reflect, PaddingMode::Replicate];
        let conv = Conv1dConfig::new(4, 4, rng.usize(1..6))
            .with_stride(stride)
            .with_dilation(rng.usize(1..4))
            .with_groups(rng.choice([1, 2, 4]).unwrap())
            .with_padding(padding)
            .with_padding_mode(rng.choice(modes).unwrap())
            .init::<Autodiff<B>>(&Default::default());
        let lens = chunk_lens(&mut rng);
        let steps = lens.iter().sum();
        if conv.output_shape([2, 4, steps]).is_ok() {
            println!("{conv} in {lens:?}");
            let whole = results(steps, &conv.weight, |x| conv.forward(x));
            assert_each_close(&results(steps, &conv.weight, |x| streamed(&conv, x, &lens)), &whole);
            checked += 1;
        }
    }
}

fn check_transposed<B: ConvkitBackend>(layers: usize) {
    let mut rng = Rng::with_seed(2);
    let mut checked = 0;
    while checked < layers {
        let conv = ConvTranspose1dConfig::new([4, 2], rng.usize(1..9))
            .with_stride(rng.usize(1..6))
            .with_dilation(rng.usize(1..3))
            .with_padding(rng.usize(..7))
            .with_padding_out(rng.usize(..4))
            .init::<Autodiff<B>>(&Default::default());
        let lens = chunk_lens(&mut rng);
        let steps = lens.iter().sum();
        if conv.output_shape([2, 4, steps]).is_ok() {
            println!("{conv} in {lens:?}");
            let whole = results(steps, &conv.weight, |x| conv.forward(x));
            assert_each_close(
                &results(steps, &conv.weight, |x| streamed_up(&conv, x, &lens)),
                &whole,
            );
            checked += 1;
        }
    }
}

fn chunks_give_what_one_call_gives<B: ConvkitBackend>() {
    check_convolutions::<B>(4);
    check_transposed::<B>(4);
}

on_every_backend!(chunks_give_what_one_call_gives);

#[test]
fn they_do_so_for_any_window_and_any_cut() {
    check_convolutions::<Flex>(400);
    check_transposed::<Flex>(400);
}

#[test]
fn each_output_is_computed_once() {
    let device = Default::default();
    let conv =
        Conv1dConfig::new(11, 3, 7).with_padding(PaddingConfig1d::Same).init::<Flex>(&device);
    let up = ConvTranspose1dConfig::new([11, 3], 16).with_stride(8).with_padding(4).init(&device);
    let input = random::<Flex, 3>([1, 11, 20]);
    let lens = [1, 2, 9, 3, 5];
    let outputs_computed = |weight: [usize; 3], call: &dyn Fn() -> Tensor<Flex, 3>| -> usize {
        let plans = plans_on(&[&weight], || drop(call()));
        let steps = |op: &Op| op.outputs()["output"].shape[2];
        plans.iter().map(|(op, _)| steps(op)).sum()
    };
    assert_eq!(outputs_computed([3, 11, 7], &|| streamed(&conv, input.clone(), &lens)), 20);
    assert_eq!(outputs_computed([11, 3, 16], &|| streamed_up(&up, input.clone(), &lens)), 160);
}

#[test]
fn what_cannot_be_streamed_is_refused_and_leaves_the_state() {
    let device = Default::default();
    let config = Conv1dConfig::new(4, 2, 3).with_padding(PaddingConfig1d::Same);
    let conv = config.init::<Flex>(&device);
    let mut state = Conv1dState::new();
    let first = conv.forward_chunk(random([2, 4, 5]), &mut state).unwrap();
    for (layer, chunk, cause) in [
        (config.clone().with_stride(2), [2, 4, 5], "`Same` padding depends on the length"),
        (config.clone().with_padding_mode(PaddingMode::Circular), [2, 4, 5], "circular padding"),
        (config.clone(), [2, 3, 5], "has 3 channels, but the layer takes 4"),
        (config.clone(), [1, 4, 5], "the stream began with 2"),
    ] {
        let message =
            panic_message(|| layer.init(&device).forward_chunk(random(chunk), &mut state));
        assert!(message.starts_with("conv1d: ") && message.contains(cause), "{message}");
    }
    let streamed = Tensor::cat(vec![first, conv.flush(&mut state).unwrap()], 2);
    assert_close(&values(streamed), &values(conv.forward(random([2, 4, 5]))), 1e-5);
}
