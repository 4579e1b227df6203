//! Pools and interpolation mean what they do on the inner backend.

use burn::backend::{Flex, NdArray};
use burn::prelude::*;
use burn::tensor::ops::{InterpolateMode, InterpolateOptions};
use burn::tensor::{DType, module};
use burn_convkit::Convkit;
use convkit_reference::Rng;

use crate::layer::{Layer, Windows, grad_for};
use crate::support::{assert_close, outcome, random_data, tensor, values, with_kernels};

/// Some of these have windows that hold only padding, or that start after the input.
fn random_windows(rng: &mut Rng, rank: usize, most_dilation: usize) -> (Windows, TensorData) {
    let mut per_axis = |low, high| (0..rank).map(|_| rng.usize(low..=high)).collect::<Vec<_>>();
    let windows = Windows {
        kernel: per_axis(1, 4),
        stride: per_axis(1, 3),
        padding: per_axis(0, 1),
        dilation: per_axis(1, most_dilation),
    };
    let shape = [vec![2, 3], per_axis(7, 12)].concat();
    // Few values, so that there are ties.
    let levels = (0..shape.iter().product()).map(|_| f64::from(rng.i8(-4..4))).collect();
    (windows, TensorData::new(levels, shape))
}

/// The output and the indices.
fn max_pool<B: Backend>(windows: &Windows, ceil_mode: bool, x: &TensorData) -> [TensorData; 2] {
    if x.shape.len() == 3 {
        let [[kernel], [stride], [padding], [dilation]] = windows.arrays();
        let x = tensor::<B, 3>(x, DType::F32);
        let (output, indices) =
            module::max_pool1d_with_indices(x, kernel, stride, padding, dilation, ceil_mode);
        return [output.into_data(), indices.into_data()];
    }
    let [kernel, stride, padding, dilation] = windows.arrays();
    let x = tensor::<B, 4>(x, DType::F32);
    let (output, indices) =
        module::max_pool2d_with_indices(x, kernel, stride, padding, dilation, ceil_mode);
    [output.into_data(), indices.into_data()]
}

fn max_pools_agree<Wrapped: Backend, Inner: Backend>() {
    let mut rng = Rng::with_seed(1);
    let mut ours = 0;
    for number in 0..200 {
        let (windows, x) = random_windows(&mut rng, 1 + number % 2, 2);
        let ceil_mode = rng.bool();
        let (got, kernels) = with_kernels(|| max_pool::<Wrapped>(&windows, ceil_mode, &x));
        assert_eq!(got, max_pool::<Inner>(&windows, ceil_mode, &x), "{windows:?} {ceil_mode}");
        ours += usize::from(kernels.contains(&"MaxPool".into()));
    }
    assert!((120..200).contains(&ours), "our kernel ran {ours} times");
}

#[test]
fn max_pools_give_the_inner_backends_indices_in_its_type() {
    max_pools_agree::<Convkit<Flex>, Flex>();
    max_pools_agree::<Convkit<NdArray>, NdArray>();
}

#[test]
fn a_max_pool_of_nan_or_negative_infinity_is_the_inner_backends() {
    let windows = Windows::square(1, 2, 2, 0);
    for odd in [[1.0, f64::NAN], [f64::NAN, 1.0], [f64::NEG_INFINITY; 2]] {
        let x = TensorData::new([[3.0, 2.0], odd].concat(), [1, 1, 4]);
        let bytes = |results: [TensorData; 2]| results.map(|data| data.bytes.to_vec());
        assert_eq!(
            bytes(max_pool::<Convkit<Flex>>(&windows, false, &x)),
            bytes(max_pool::<Flex>(&windows, false, &x))
        );
        assert_eq!(
            bytes(max_pool::<Convkit<NdArray>>(&windows, false, &x)),
            bytes(max_pool::<NdArray>(&windows, false, &x))
        );
    }
}

fn random_layer(rng: &mut Rng, number: usize) -> (Layer, TensorData) {
    let rank = rng.usize(1..=2);
    let kind = number % 5;
    let (windows, x) = random_windows(rng, rank, if kind == 0 { 2 } else { 1 });
    let size = (0..rank).map(|_| rng.usize(1..20)).collect();
    let interpolate =
        |mode| InterpolateOptions::new(mode).with_align_corners(number.is_multiple_of(2));
    let layer = match kind {
        0 => Layer::MaxPool { windows, ceil_mode: rng.bool() },
        1 => Layer::AvgPool { windows, ceil_mode: rng.bool(), counts_padding: rng.bool() },
        2 => Layer::AdaptiveAvgPool { size },
        3 => Layer::Interpolate { size, options: interpolate(InterpolateMode::Nearest) },
        _ => Layer::Interpolate { size, options: interpolate(InterpolateMode::Bilinear) },
    };
    (layer, x)
}

#[test]
fn results_are_the_inner_backends_and_gradients_are_their_adjoints() {
    let dot = |a: &TensorData, b: &TensorData| -> f64 {
        values(a).iter().zip(values(b)).map(|(a, b)| a * b).sum()
    };
    let mut rng = Rng::with_seed(2);
    let mut ours = [0; 5];
    for number in 0..400 {
        let (layer, x) = random_layer(&mut rng, number);
        let operands = [x];
        let case = format!("{layer:?} of {:?}", operands[0].shape);
        let want = layer.train::<Flex>(&operands, None, DType::F64);
        let (got, kernels) =
            with_kernels(|| layer.train::<Convkit<Flex>>(&operands, None, DType::F64));
        if kernels.is_empty() {
            assert_eq!(got, want, "{case}");
            continue;
        }
        ours[number % 5] += 1;
        match layer {
            Layer::MaxPool { .. } => assert_eq!(kernels, ["MaxPool", "Sum", "AddAtPositions"]),
            _ => assert_eq!(kernels, ["Resample"; 2]),
        }
        // Where a window overhangs, Flex's gradient divides by more than its forward pass did.
        let flex_errs =
            matches!(layer, Layer::AvgPool { ceil_mode: true, counts_padding: true, .. });
        let compared = if flex_errs { 1 } else { 2 };
        assert_close(&got[..compared], &want[..compared], 1e-12, &case);
        let gap = dot(&got[0], &grad_for(&got[0].shape)) - dot(&got[1], &operands[0]);
        assert!(gap.abs() < 1e-9, "{case}");
        assert_close(
            &layer.train::<Convkit<NdArray>>(&operands, None, DType::F64),
            &got,
            0.0,
            &case,
        );
        assert_close(&[layer.infer::<NdArray>(&operands)], &got[..1], 1e-6, &case);
        assert_close(&[layer.infer::<Convkit<Flex>>(&operands)], &got[..1], 0.0, &case);
        let half = layer.train::<Convkit<Flex>>(&operands, None, DType::F16);
        assert_close(&half, &got, 4e-3, &case);
    }
    assert!(ours.iter().all(|&count| count > 40), "our kernels ran {ours:?} times");
}

#[test]
fn what_we_lack_or_refuse_behaves_as_in_burn() {
    let interpolate = |mode, size| Layer::Interpolate {
        size: vec![size],
        options: InterpolateOptions::new(mode),
    };
    let past_the_input = Windows::square(1, 9, 1, 0);
    let layers = [
        // 49 * (2 / 98) rounds to just below 1.
        interpolate(InterpolateMode::Nearest, 98),
        interpolate(InterpolateMode::Bicubic, 5),
        interpolate(InterpolateMode::Lanczos3, 5),
        Layer::AdaptiveAvgPool { size: vec![0] },
        Layer::MaxPool { windows: past_the_input.clone(), ceil_mode: false },
        Layer::AvgPool { windows: past_the_input, ceil_mode: true, counts_padding: false },
        Layer::MaxPool { windows: Windows::square(1, 2, 0, 0), ceil_mode: true },
    ];
    let x = [random_data(&[1, 2, 2], 1)];
    for layer in layers {
        let (got, kernels) = with_kernels(|| outcome(|| layer.infer::<Convkit<Flex>>(&x)));
        assert_eq!(got, outcome(|| layer.infer::<Flex>(&x)), "{layer:?}");
        assert!(kernels.is_empty(), "{layer:?} ran {kernels:?}");
    }
}
