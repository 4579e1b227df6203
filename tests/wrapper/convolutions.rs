//! The six convolutions, against their definition.

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn::tensor::ops::{ConvOptions, UnfoldOptions};
use burn::tensor::{DType, module};
use burn_convkit::{Convkit, Direct};
use convkit_geometry::conv::{ConvRequest, Pass};
use convkit_geometry::plan::recorder::plans_run_by;
use convkit_geometry::{Op, Padding, Window};
use convkit_reference::Rng;
use convkit_reference::conv::compute;

use crate::layer::{Layer, Windows, grad_for};
use crate::support::{assert_close, outcome, random, random_data, values, with_kernels};

/// A layer with its input, weight and bias.
fn random_case(rng: &mut Rng, rank: usize, transposed: bool) -> (Layer, [TensorData; 3]) {
    let mut per_axis = |low, high| (0..rank).map(|_| rng.usize(low..=high)).collect::<Vec<_>>();
    let windows = Windows {
        kernel: per_axis(1, 3),
        stride: per_axis(1, 3),
        padding: per_axis(0, 2),
        dilation: per_axis(1, 2),
    };
    let size = per_axis(5, 9);
    let output_padding = windows.stride.iter().map(|&stride| rng.usize(..stride)).collect();
    let [batch, groups, inputs, outputs] = [2, 3, 2, 2].map(|most| rng.usize(1..=most));
    let filters = if transposed { [groups * inputs, outputs] } else { [groups * outputs, inputs] };
    let shapes = [
        [&[batch, groups * inputs], &size[..]].concat(),
        [&filters, &windows.kernel[..]].concat(),
        vec![groups * outputs],
    ];
    let layer = match transposed {
        true => Layer::ConvTranspose { windows, groups, output_padding },
        false => Layer::Conv { windows, groups },
    };
    (layer, shapes.map(|shape| random_data(&shape, rng.u64(..))))
}

/// What [`Layer::train`] should give.
fn reference(layer: &Layer, operands: &[TensorData; 3]) -> Vec<TensorData> {
    let (windows, groups, output_padding) = match layer.clone() {
        Layer::Conv { windows, groups } => (windows, groups, None),
        Layer::ConvTranspose { windows, groups, output_padding } => {
            (windows, groups, Some(output_padding))
        }
        _ => unreachable!("a convolution"),
    };
    let window = |axis: usize| Window {
        stride: windows.stride[axis],
        dilation: windows.dilation[axis],
        padding: Padding::Explicit(windows.padding[axis], windows.padding[axis]),
    };
    let transposed = output_padding.is_some();
    let windows = (0..windows.kernel.len()).map(window).collect();
    let request = ConvRequest { operator: "test", windows, groups, output_padding };
    let geometry = request.geometry(&operands[0].shape, &operands[1].shape, None).unwrap();
    let result = |pass, factors: [&[f64]; 2], bias| {
        TensorData::new(compute(&geometry, pass, factors, bias), geometry.result_shape(pass))
    };

    let [x, weight, bias] = operands.each_ref().map(values);
    let output = result(request.pass(), [&x, &weight], Some(&bias));
    let grad = values(&grad_for(&output.shape));
    let mut bias_grad = vec![0.0; bias.len()];
    for (plane, grads) in grad.chunks(output.shape[2..].iter().product()).enumerate() {
        bias_grad[plane % bias.len()] += grads.iter().sum::<f64>();
    }
    vec![
        output,
        result(Pass::of_output(!transposed), [&grad, &weight], None),
        result(Pass::WeightGrad, if transposed { [&grad, &x] } else { [&x, &grad] }, None),
        TensorData::new(bias_grad, [bias.len()]),
    ]
}

fn all_six_equal_the_reference<B: Backend>(dtype: DType, tolerance: f64) {
    let mut rng = Rng::with_seed(6);
    let mut rows = 0;
    for number in 0..240 {
        let (layer, operands) = random_case(&mut rng, 1 + number % 3, number % 2 == 1);
        let (got, mut kernels) = with_kernels(|| layer.train::<B>(&operands, None, dtype));
        let case = format!("{layer:?} of {:?} and {:?}", operands[0].shape, operands[1].shape);
        assert_close(&got, &reference(&layer, &operands), tolerance, &case);
        kernels.sort();
        if kernels == ["ChannelSum", "Row", "RowGrad", "RowGrad"] {
            rows += 1;
        } else {
            assert_eq!(kernels, ["ChannelSum", "Conv", "Conv", "ConvWeightGrad"], "{case}");
        }
    }
    assert!(rows > 0, "no depthwise sequence reached the row kernels");
}

#[test]
fn all_six_equal_the_reference_and_run_our_kernels() {
    all_six_equal_the_reference::<Convkit<Flex>>(DType::F64, 1e-11);
    all_six_equal_the_reference::<Convkit<NdArray>>(DType::F64, 1e-11);
}

#[test]
fn half_types_stay_half() {
    let mut rng = Rng::with_seed(7);
    for number in 0..12 {
        let (layer, operands) = random_case(&mut rng, 1 + number % 3, number % 2 == 1);
        for (dtype, tolerance) in [(DType::F16, 4e-3), (DType::BF16, 3e-2)] {
            let got = layer.train::<Convkit<Flex>>(&operands, None, dtype);
            assert_close(&got, &reference(&layer, &operands), tolerance, dtype.name());
        }
    }
}

#[test]
fn the_weight_gradient_that_burn_gets_wrong_is_right() {
    let layer = Layer::Conv { windows: Windows::square(1, 3, 2, 1), groups: 2 };
    let operands = [&[2, 4, 12][..], &[8, 2, 3], &[8]].map(|shape| random_data(shape, 1));
    let got = layer.train::<Convkit<Flex>>(&operands, None, DType::F64);
    assert_close(&got, &reference(&layer, &operands), 1e-11, "a grouped, strided conv1d");
}

#[test]
fn the_type_rules_winograd_out() {
    fn passes_by_winograd<B: Backend>() -> usize {
        let layer = Layer::Conv { windows: Windows::square(2, 3, 1, 1), groups: 1 };
        let operands = [[1, 64, 23, 29], [64, 64, 3, 3]].map(|shape| random_data(&shape, 1));
        let plans = plans_run_by(|| drop(layer.train::<B>(&operands, None, DType::F32)));
        let geometries = plans.iter().filter_map(|(op, _)| match op {
            Op::Conv(conv) => Some(conv.geometry),
            Op::ConvWeightGrad(grad) => Some(grad.geometry),
            _ => None,
        });
        let own: Vec<_> = geometries.filter(|conv| conv.input_volume() == 23 * 29).collect();
        assert_eq!(own.len(), 3);
        own.iter().filter(|conv| conv.winograd().is_some()).count()
    }
    assert_eq!(passes_by_winograd::<Convkit<Flex>>(), 3);
    assert_eq!(passes_by_winograd::<Convkit<Flex, Direct>>(), 0);
}

#[test]
fn a_weight_stays_packed_until_it_changes() {
    type B = Convkit<Flex>;
    let x = random::<B, 4>([1, 16, 12, 12], 1);
    let run = |weight: &Tensor<B, 4>| {
        let options = ConvOptions::new([1; 2], [1; 2], [1; 2], 1);
        let call = || module::conv2d(x.clone(), weight.clone(), None, options).into_data();
        let (output, kernels) = with_kernels(call);
        (values(&output), kernels.concat())
    };
    let mut weight = random::<B, 4>([16, 16, 3, 3], 2);
    // Flex would take the absolute value in place, and we the tangent, which keeps the address.
    for change in [|weight: Tensor<B, 4>| weight * 2, Tensor::abs, Tensor::tanh] {
        let (first, kernel) = run(&weight);
        assert_eq!(kernel, "Conv");
        for _ in 0..2 {
            assert_eq!(run(&weight), (first.clone(), "PackedConv".into()));
        }
        weight = change(weight);
    }
    let copy = Tensor::from_data(weight.to_data(), &weight.device());
    assert_eq!(run(&weight), run(&copy));
}

#[test]
fn an_empty_batch_gives_an_empty_result() {
    let x = Tensor::<Convkit<Flex>, 4>::empty([0, 3, 8, 8], &Default::default());
    let options = ConvOptions::new([1; 2], [1; 2], [1; 2], 1);
    let y = module::conv2d(x, random([4, 3, 3, 3], 2), None, options);
    let y = module::max_pool2d(y, [2; 2], [2; 2], [0; 2], [1; 2], false);
    assert_eq!(module::adaptive_avg_pool2d(y, [1; 2]).dims(), [0, 4, 1, 1]);
}

#[test]
fn a_permuted_input_is_copied_by_our_kernel() {
    fn run<B: Backend>() -> [TensorData; 1] {
        let x = random::<B, 4>([2, 12, 12, 16], 1).permute([0, 3, 1, 2]);
        let options = ConvOptions::new([2; 2], [1; 2], [1; 2], 1);
        [module::conv2d(x, random([4, 16, 3, 3], 2), None, options).into_data()]
    }
    let (got, kernels) = with_kernels(run::<Convkit<Flex>>);
    assert_close(&got, &run::<Flex>(), 1e-5, "channels last");
    assert_eq!(kernels, ["Copy", "Conv"]);
}

#[test]
fn unfolding_copies_exactly() {
    fn run<B: Backend>(padding: usize) -> TensorData {
        let options = UnfoldOptions::new([1, 2], [padding; 2], [1; 2]);
        module::unfold4d(random::<B, 4>([2, 3, 7, 8], 1), [3, 2], options).into_data()
    }
    for padding in [0, 1] {
        let (got, kernels) = with_kernels(|| run::<Convkit<Flex>>(padding));
        assert_close(&[got], &[run::<Flex>(padding)], 0.0, "unfold4d");
        assert_eq!(kernels, ["Unfold"]);
    }
}

#[test]
fn what_we_refuse_behaves_as_in_burn() {
    let shapes = |shapes: &[&[usize]]| -> Vec<_> {
        shapes.iter().map(|shape| random_data(shape, 1)).collect()
    };
    let mut mixed = shapes(&[&[1, 2, 5, 5], &[2, 2, 3, 3]]);
    mixed[1] = mixed[1].clone().convert::<f32>();
    let cases = [
        ("a kernel past the input", 0, shapes(&[&[1, 2, 1, 1], &[2, 2, 3, 3]])),
        ("an empty axis", 2, shapes(&[&[1, 2, 0, 5], &[2, 2, 3, 3]])),
        ("no filters", 0, shapes(&[&[1, 2, 5, 5], &[0, 2, 3, 3]])),
        ("a long bias", 0, shapes(&[&[1, 2, 5, 5], &[2, 2, 3, 3], &[3]])),
        ("mixed types", 0, mixed),
    ];
    for (case, padding, operands) in cases {
        let layer = Layer::Conv { windows: Windows::square(2, 3, 1, padding), groups: 1 };
        let (got, kernels) = with_kernels(|| outcome(|| layer.infer::<Convkit<Flex>>(&operands)));
        assert_eq!(got, outcome(|| layer.infer::<Flex>(&operands)), "{case}");
        assert!(kernels.is_empty(), "{case} ran {kernels:?}");
    }
}
