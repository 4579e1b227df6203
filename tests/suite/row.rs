//! Row convolution: padding, lengths, streaming, and other libraries' weights.

use burn::backend::{Autodiff, Flex};
use burn::module::Param;
use burn::nn::PaddingConfig1d;
use burn::nn::conv::Conv1dConfig;
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::checkpoint::{Origin, load_file};
use burn_convkit::nn::{RowConv, RowConvConfig, RowConvState, RowLayout, RowPadding};
use burn_convkit::ops::{RowConvOptions, row_conv};
use burn_convkit::{Activation, ConvkitBackend};
use convkit_harness::backward_from;

use crate::plans::{assert_own_kernels, is_gpu, plans_on};
use crate::support::*;

const LAYOUTS: [(RowLayout, usize); 2] =
    [(RowLayout::ChannelsLast, 1), (RowLayout::ChannelsFirst, 2)];

/// Random sequences with time along `axis`.
fn sequences<B: Backend>([batch, steps, channels]: [usize; 3], axis: usize) -> Tensor<B, 3> {
    random([batch, steps, channels]).swap_dims(1, axis)
}

fn layer<B: Backend>(config: RowConvConfig) -> RowConv<B> {
    let mut layer = config.init(&Default::default());
    layer.weight = Param::from_tensor(random(layer.weight.dims()));
    layer
}

/// The output, then the gradients of the input, the weight and the bias.
fn results<B: ConvkitBackend>(
    conv: &RowConv<Autodiff<B>>,
    input: &Tensor<B, 3>,
    forward: impl Fn(Tensor<Autodiff<B>, 3>) -> Tensor<Autodiff<B>, 3>,
) -> [Vec<f64>; 4] {
    let input = Tensor::from_inner(input.clone()).require_grad();
    let output = forward(input.clone());
    let grads = backward_from(output.clone(), random(output.dims()));
    let [output, input, weight] =
        [Some(output.inner()), input.grad(&grads), conv.weight.grad(&grads)]
            .map(|result| values(result.unwrap()));
    [output, input, weight, values(conv.bias.as_ref().unwrap().grad(&grads).unwrap())]
}

fn padding_is_real_zeros<B: ConvkitBackend>() {
    for (layout, shape) in [(RowLayout::ChannelsLast, [3, 1]), (RowLayout::ChannelsFirst, [1, 3])] {
        let filtered = |padding: RowPadding, taps| {
            let input = tensor::<B, 2>(vec![1.0, 2.0, 3.0], shape, DType::F32);
            let weight = Tensor::ones([1, 1, taps], &Default::default());
            values(row_conv(
                input,
                weight,
                None,
                RowConvOptions::new().with_layout(layout).with_padding(padding),
            ))
        };
        assert_eq!(filtered(1.into(), 3), [3.0, 6.0, 5.0]);
        assert_eq!(filtered(RowPadding::Causal, 3), [1.0, 3.0, 6.0]);
        assert_eq!(filtered(RowPadding::Lookahead, 3), [6.0, 5.0, 3.0]);
        assert_eq!(filtered(RowPadding::Same, 2), [3.0, 5.0, 3.0]);
        assert_eq!(filtered(RowPadding::Valid, 3), [6.0]);
    }
}

fn any_chunks_give_the_whole_sequence_and_its_gradients<B: ConvkitBackend>() {
    let config = RowConvConfig::new(6, 4);
    let configs = [
        config.clone().with_padding(RowPadding::Causal).with_activation(Activation::Silu),
        config.clone().with_padding(RowPadding::Lookahead).with_dilation(2),
        config.with_padding(RowPadding::Same).with_stride(3),
        // The stride jumps over steps, and some windows hold only padding.
        RowConvConfig::new(6, 2).with_padding((6, 7)).with_stride(5),
    ];
    for (config, (layout, axis)) in
        configs.iter().flat_map(|config| LAYOUTS.map(|layout| (config, layout)))
    {
        let conv = layer::<Autodiff<B>>(config.clone().with_layout(layout));
        let input = sequences::<B>([2, 8, 6], axis);
        let whole = results(&conv, &input, |x| conv.forward(x));
        for chunks in [&[1, 2, 5][..], &[1; 8], &[8]] {
            let streamed = results(&conv, &input, |x| {
                let mut state = RowConvState::new();
                let chunks = x.split_with_sizes(chunks.into(), axis);
                let mut outputs: Vec<_> = chunks
                    .into_iter()
                    .flat_map(|chunk| conv.forward_chunk(chunk, &mut state))
                    .collect();
                outputs.extend(conv.flush(&mut state));
                assert!(conv.flush(&mut state).is_none());
                Tensor::cat(outputs, axis)
            });
            streamed.iter().zip(&whole).for_each(|(got, want)| assert_close(got, want, 1e-5));
        }
    }
}

fn no_item_reads_past_its_end<B: ConvkitBackend>() {
    const LENGTHS: [usize; 3] = [11, 4, 0];
    for (layout, axis) in LAYOUTS {
        let config = RowConvConfig::new(9, 3)
            .with_padding(RowPadding::Lookahead)
            .with_stride(2)
            .with_layout(layout);
        let conv = layer::<Autodiff<B>>(config.with_activation(Activation::Silu));
        let clean = sequences::<B>([3, 11, 9], axis);
        let past_end = tensor::<B, 3>(
            LENGTHS
                .iter()
                .flat_map(|&len| (0..11).map(move |step| if step < len { 0.0 } else { f64::NAN }))
                .collect(),
            [3, 11, 1],
            DType::F32,
        );
        let together = results(&conv, &(clean.clone() + past_end.swap_dims(1, axis)), |x| {
            conv.forward_with_lengths(x, &LENGTHS)
        });
        let apart = results(&conv, &clean, |x| {
            let zeros = x.clone().narrow(axis, 0, 6).narrow(0, 0, 1).zeros_like();
            let alone = |item: usize| {
                let output =
                    conv.forward(x.clone().narrow(0, item, 1).narrow(axis, 0, LENGTHS[item]));
                assert_eq!(output.dims()[axis], conv.output_len(LENGTHS[item]));
                Tensor::cat(vec![output, zeros.clone()], axis).narrow(axis, 0, 6)
            };
            Tensor::cat(vec![alone(0), alone(1), zeros.clone()], 0)
        });
        together.iter().zip(&apart).for_each(|(got, want)| assert_close(got, want, 1e-5));
    }
}

fn steps_that_no_window_reads_play_no_part<B: ConvkitBackend>() {
    for (layout, axis) in LAYOUTS {
        let conv =
            layer::<Autodiff<B>>(RowConvConfig::new(9, 4).with_stride(4).with_layout(layout));
        let clean = sequences::<B>([1, 11, 9], axis);
        let tail =
            tensor::<B, 3>([[0.0; 8].as_slice(), &[f64::NAN; 3]].concat(), [1, 11, 1], DType::F32)
                .swap_dims(1, axis);
        let [with_nans, without] =
            [clean.clone() + tail, clean].map(|input| results(&conv, &input, |x| conv.forward(x)));
        assert_eq!(with_nans.map(|values| bits(&values)), without.map(|values| bits(&values)));
    }
}

fn each_layout_reaches_its_kernel_and_one_backward_pass<B: ConvkitBackend>() {
    let names = [("ChannelLanes", "AcrossChannels"), ("TimeLanes", "AlongTime")];
    for ((layout, axis), (lanes, one_loop)) in LAYOUTS.into_iter().zip(names) {
        for stride in [1, 2] {
            let conv = layer::<Autodiff<B>>(
                RowConvConfig::new(17, 5).with_layout(layout).with_stride(stride),
            );
            let input = sequences::<B>([3, 43, 17], axis);
            let output = conv.output_shape(input.dims()).unwrap();
            let plans = plans_on(&[&input.dims(), &output], || {
                results(&conv, &input, |x| conv.forward(x));
            });
            let kernel = if is_gpu::<B>() { "Slide" } else { lanes };
            let forward = if stride == 1 && !is_gpu::<B>() { one_loop } else { kernel };
            let kernels = assert_own_kernels::<B>(&plans, &["Row", "RowGrad"]);
            assert_eq!(kernels, [forward, kernel]);
        }
    }
}

on_every_backend!(
    padding_is_real_zeros,
    any_chunks_give_the_whole_sequence_and_its_gradients,
    no_item_reads_past_its_end,
    steps_that_no_window_reads_play_no_part,
    each_layout_reaches_its_kernel_and_one_backward_pass,
);

#[test]
fn a_detached_state_keeps_its_values_and_stops_gradients() {
    let conv = layer::<Autodiff<Flex>>(RowConvConfig::new(2, 3).with_padding(RowPadding::Causal));
    let first = random([4, 2]).require_grad();
    let second = random([3, 2]);
    let mut state = RowConvState::<_, 2>::new();
    conv.forward_chunk(first.clone(), &mut state);
    let attached = conv.forward_chunk(second.clone(), &mut state.clone()).unwrap();
    state.detach();
    let detached = conv.forward_chunk(second, &mut state).unwrap();
    assert_eq!(bits(&values(detached.clone())), bits(&values(attached.clone())));
    assert!(
        first.grad(&detached.sum().backward()).is_none()
            && first.grad(&attached.sum().backward()).is_some()
    );
}

#[test]
fn a_depthwise_conv1d_of_burn_or_pytorch_loads() {
    let device = Default::default();
    let theirs = Conv1dConfig::new(5, 5, 4)
        .with_groups(5)
        .with_dilation(2)
        .with_padding(PaddingConfig1d::Explicit(6, 0))
        .init::<Flex>(&device);
    let config = RowConvConfig::new(5, 4)
        .with_dilation(2)
        .with_padding(RowPadding::Causal)
        .with_layout(RowLayout::ChannelsFirst);
    let expected = values(theirs.forward(random([2, 5, 9])));
    let mut ours = copied(theirs, config.init::<Flex>(&device));
    assert_close(&values(ours.forward(random([2, 5, 9]))), &expected, 1e-6);

    load_file(&mut ours, fixture("fixtures/depthwise.pt"), Origin::PyTorch).unwrap();
    let [input, output] =
        ["input", "output"].map(|name| saved_tensor("fixtures/depthwise.sample.safetensors", name));
    assert_close(
        &values(ours.forward(Tensor::<Flex, 3>::from_data(input, &device))),
        &output.iter().collect::<Vec<_>>(),
        1e-6,
    );
}

#[test]
fn mistakes_name_their_cause() {
    let conv = layer::<Flex>(RowConvConfig::new(4, 3).with_stride(2));
    for (shape, cause) in [
        (
            [1, 4, 9],
            "the input [1, 4, 9], read as [.., time, channels], has 9 channels, but the weight has 4",
        ),
        (
            [1, 2, 4],
            "along time the kernel spans 3 (size 3, dilation 1) but the padded input is only 2",
        ),
    ] {
        let message = panic_message(|| conv.forward(random(shape)));
        assert!(message.starts_with("row_conv: ") && message.contains(cause), "{message}");
        assert_eq!(conv.output_shape(shape).unwrap_err().to_string(), message);
    }
    let with_lengths =
        |lengths: &[usize]| panic_message(|| conv.forward_with_lengths(random([2, 5, 4]), lengths));
    assert!(with_lengths(&[5]).ends_with("1 lengths were given, but the batch has 2 items"));
    assert!(with_lengths(&[5, 6]).ends_with("item 1 has length 6, but the input has only 5 steps"));

    let mut state = RowConvState::new();
    let double = random::<Flex, 3>([2, 1, 4]).cast(DType::F64);
    assert!(panic_message(|| conv.forward_chunk(double, &mut state)).contains("the input is f64"));
    conv.forward_chunk(random([2, 2, 4]), &mut state);
    assert!(
        panic_message(|| conv.forward_chunk(random([3, 1, 4]), &mut state))
            .contains("the chunk has 3 items, but the stream began with 2")
    );
    assert!(
        conv.forward_chunk(Tensor::empty([2, 0, 4], &Default::default()), &mut state).is_none()
    );
    assert_eq!(conv.forward_chunk(random([2, 1, 4]), &mut state).unwrap().dims(), [2, 1, 4]);
}
