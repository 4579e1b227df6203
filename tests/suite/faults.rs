//! Kinds of input that have broken other libraries.

use burn::backend::{Autodiff, Flex};
use burn::prelude::*;
use burn::tensor::DType;
use burn_convkit::ops::{ConvOptions, ConvTransposeOptions, Padding, conv_transpose3d, conv3d};
use burn_convkit::{ConvkitBackend, generic};
use convkit_harness::backward_from;
use convkit_reference::shapes::Shape;

use crate::support::*;

fn views<B: Backend>() -> (Shape, [Tensor<B, 5>; 3]) {
    let shape = Shape::new(2, [3, 9], [4, 5, 1], [3, 3, 1]);
    let permuted = random([2, 4, 5, 1, 3]).permute([0, 4, 1, 2, 3]).flip([2]);
    let sliced = random([11, 4, 3, 5, 1]).slice(s![1..10, 1..4, .., 1..4]);
    let broadcast = random([1, 9, 1, 5, 1]).expand([2, 9, 4, 5, 1]);
    (shape, [permuted, sliced, broadcast])
}

fn views_give_what_copies_give<B: ConvkitBackend>() {
    let (shape, operands) = views::<B>();
    for (algorithm, tolerance) in ALGORITHMS {
        let results = train(operands.clone(), options(&shape).with_algorithm(algorithm));
        assert_all_close(results, &reference(&shape, &operands), tolerance);
    }
}

#[test]
fn the_generic_path_takes_views_and_inputs_of_many_chunks() {
    let large = Shape::new(3, [16, 2], [9, 26, 33], [3; 3]);
    for (shape, operands) in [views::<Flex>(), (large, operands(&large))] {
        let want = reference(&shape, &operands);
        for (algorithm, tolerance) in ALGORITHMS {
            assert_all_close(
                generic_train(operands.clone(), options(&shape).with_algorithm(algorithm)),
                &want,
                tolerance,
            );
        }
    }
}

fn positions_that_no_window_reads_get_a_zero_gradient<B: ConvkitBackend>() {
    for (kernel, stride, expected) in
        [(4, 4, [1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0]), (1, 2, [1, 0, 1, 0, 1, 0, 1, 0, 1, 0, 1])]
    {
        for channels in [1, 16] {
            let shape = Shape {
                stride: [1, 1, stride],
                padding: [(0, 0); 3],
                ..Shape::new(1, [channels, 1], [1, 1, 11], [1, 1, kernel])
            };
            let ones = operands::<B>(&shape).map(|operand| operand.ones_like());
            // Freed memory that the gradient is likely to reuse.
            drop(values(tensor::<B, 1>(
                vec![f64::NAN; 11 * channels],
                [11 * channels],
                DType::F32,
            )));
            let [_, input_grad, _] = train(ones, options(&shape));
            assert_eq!(values(input_grad), expected.map(f64::from).repeat(channels));
        }
    }
}

fn padding_is_real_zeros<B: ConvkitBackend>() {
    let row =
        |values: &[f64]| tensor::<B, 5>(values.to_vec(), [1, 1, 1, 1, values.len()], DType::F32);
    let padded = |weight: &[f64], options: ConvOptions<3>| {
        values(conv3d(row(&[1.0, 2.0, 3.0]), row(weight), None, options))
    };
    let same = ConvOptions::new().with_padding(Padding::Same);
    assert_eq!(padded(&[1.0; 3], ConvOptions::new().with_padding([0, 0, 1])), [3.0, 6.0, 5.0]);
    assert_eq!(padded(&[1.0; 2], same), [3.0, 5.0, 3.0]);
    assert_eq!(padded(&[1.0; 3], same.with_dilation([1, 1, 2])), [4.0, 2.0, 4.0]);
    assert_eq!(padded(&[1.0; 3], same.with_stride([1, 1, 2])), [3.0, 5.0]);

    let doubling = ConvTransposeOptions::new().with_stride([1, 1, 2]).with_padding(Padding::Same);
    assert_eq!(
        values(conv_transpose3d(row(&[1.0, 2.0]), row(&[1.0; 4]), None, doubling)),
        [1.0, 3.0, 3.0, 2.0]
    );
}

/// As in ONNX: output padding only moves the crop.
fn a_same_transpose_multiplies_the_length_whatever_its_output_padding<B: ConvkitBackend>() {
    let row = |values: [f64; 3]| tensor::<B, 5>(values.into(), [1, 1, 1, 1, 3], DType::F32);
    let doubled = |padding_out| {
        let options = ConvTransposeOptions::new()
            .with_stride([1, 1, 2])
            .with_padding(Padding::Same)
            .with_padding_out([0, 0, padding_out]);
        values(conv_transpose3d(row([1.0, 2.0, 3.0]), row([1.0, 10.0, 100.0]), None, options))
    };
    assert_eq!(doubled(0), [1.0, 10.0, 102.0, 20.0, 203.0, 30.0]);
    assert_eq!(doubled(1), [10.0, 102.0, 20.0, 203.0, 30.0, 300.0]);
}

/// Output padding of a whole stride makes the output longer than its own convolution would read.
fn a_dilated_transpose_with_long_output_padding_is_the_adjoint<B: ConvkitBackend>() {
    let options = ConvTransposeOptions::new()
        .with_dilation([1, 1, 3])
        .with_padding([(0, 0), (0, 0), (1, 0)])
        .with_padding_out([0, 0, 2]);
    let leaf = |values: Vec<f64>| {
        tensor::<Autodiff<B>, 5>(values, [1, 1, 1, 1, 2], DType::F32).require_grad()
    };
    let input = leaf(vec![1.0, 2.0]);
    let weight = leaf(vec![10.0, 100.0]);
    let output = conv_transpose3d(input.clone(), weight.clone(), None, options);
    assert_eq!(values(output.clone()), [20.0, 0.0, 100.0, 200.0, 0.0, 0.0]);
    let grads = backward_from(
        output,
        tensor((1..=6).map(f64::from).collect(), [1, 1, 1, 1, 6], DType::F32),
    );
    assert_eq!(values(input.grad(&grads).unwrap()), [300.0, 410.0]);
    assert_eq!(values(weight.grad(&grads).unwrap()), [2.0, 11.0]);
}

fn an_empty_batch_gives_zero_parameter_gradients<B: ConvkitBackend>() {
    let input =
        Tensor::<Autodiff<B>, 5>::empty([0, 2, 3, 3, 3], &Default::default()).require_grad();
    let weight = random([2, 3, 2, 2, 2]).require_grad();
    let bias = random([3]).require_grad();
    let output = conv_transpose3d(
        input.clone(),
        weight.clone(),
        Some(bias.clone()),
        ConvTransposeOptions::new(),
    );
    let grads = backward_from(output, Tensor::empty([0, 3, 4, 4, 4], &Default::default()));
    assert_eq!(input.grad(&grads).unwrap().dims(), [0, 2, 3, 3, 3]);
    assert_eq!(values(weight.grad(&grads).unwrap()), [0.0; 48]);
    assert_eq!(values(bias.grad(&grads).unwrap()), [0.0; 3]);
}

fn an_unbatched_input_is_a_batch_of_one<B: ConvkitBackend>() {
    let input = random::<Autodiff<B>, 4>([2, 4, 5, 6]).require_grad();
    let weight = random([3, 2, 3, 3, 3]);
    let output = conv3d(input.clone(), weight.clone(), None, ConvOptions::new());
    let grad = random([3, 2, 3, 4]);
    let [batched, input_grad, _] = train(
        [input.clone().inner().unsqueeze(), weight.inner(), grad.clone().unsqueeze()],
        ConvOptions::new(),
    );
    assert_eq!(bits(&values(output.clone())), bits(&values(batched)));
    let unbatched_grad = input.grad(&backward_from(output, grad)).unwrap();
    assert_eq!(bits(&values(unbatched_grad)), bits(&values(input_grad)));
}

/// As columns this would be 906 MB, and a software adapter's buffers end at 128 MiB.
fn a_large_volume_needs_no_column_matrix<B: ConvkitBackend>() {
    let ones = |shape| Tensor::<B, 5>::ones(shape, &Default::default());
    for (algorithm, tolerance) in ALGORITHMS {
        let options = ConvOptions::new().with_algorithm(algorithm);
        let output =
            values(conv3d(ones([1, 32, 64, 64, 64]), ones([1, 32, 3, 3, 3]), None, options));
        assert_close(&output, &vec![864.0; 62 * 62 * 62], tolerance);
    }
}

fn half_types_accumulate_in_f32<B: ConvkitBackend>(dtype: DType) {
    let leaf = |shape: [usize; 5]| {
        tensor::<Autodiff<B>, 5>(vec![1.0; shape.iter().product()], shape, dtype).require_grad()
    };
    for channels in [1, 16] {
        let weight = leaf([channels, 1, 1, 1, 1]);
        let bias = tensor(vec![0.0; channels], [channels], dtype).require_grad();
        let output = conv3d(
            leaf([1, 1, 16, 16, 16]),
            weight.clone(),
            Some(bias.clone()),
            ConvOptions::new(),
        );
        assert_eq!(output.dtype(), dtype);
        let grads = backward_from(output, leaf([1, channels, 16, 16, 16]).inner());
        assert_eq!(values(weight.grad(&grads).unwrap()), vec![4096.0; channels]);
        assert_eq!(values(bias.grad(&grads).unwrap()), vec![4096.0; channels]);
    }
}

#[test]
fn half_types_accumulate_in_f32_on_the_cpu() {
    for dtype in [DType::F16, DType::BF16] {
        half_types_accumulate_in_f32::<Flex>(dtype);
        let ones = |len: usize| tensor::<Flex, 5>(vec![1.0; len], [1, 1, 1, 1, len], dtype);
        let grads =
            generic::conv_backward(ones(4096), ones(1), ones(4096), ConvOptions::<3>::new());
        assert_eq!(grads.weight.dtype(), dtype);
        assert_eq!([values(grads.weight), values(grads.bias)], [[4096.0]; 2]);
    }
}

/// In f16 the gradient would be infinite.
#[test]
fn a_gradient_of_a_wider_type_is_not_rounded_on_the_cpu() {
    let leaf = |value, len| {
        tensor::<Autodiff<Flex>, 5>(vec![value; len], [1, 1, 1, 1, len], DType::F16).require_grad()
    };
    let weight = leaf(1.0, 1);
    let output = conv3d(leaf(1.0 / 1024.0, 4), weight.clone(), None, ConvOptions::new());
    let grads = backward_from(output, tensor(vec![131_072.0; 4], [1, 1, 1, 1, 4], DType::F32));
    assert_eq!(values(weight.grad(&grads).unwrap()), [512.0]);
}

#[test]
#[ignore = "needs a GPU adapter"]
fn f16_accumulates_in_f32_on_wgpu() {
    half_types_accumulate_in_f32::<burn::backend::Wgpu>(DType::F16);
}

on_every_backend!(
    views_give_what_copies_give,
    positions_that_no_window_reads_get_a_zero_gradient,
    padding_is_real_zeros,
    a_same_transpose_multiplies_the_length_whatever_its_output_padding,
    a_dilated_transpose_with_long_output_padding_is_the_adjoint,
    an_empty_batch_gives_zero_parameter_gradients,
    an_unbatched_input_is_a_batch_of_one,
    a_large_volume_needs_no_column_matrix,
);
