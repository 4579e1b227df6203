//! Depthwise and row convolutions.

use convkit_cubecl::{Context, Plan};
use convkit_geometry::conv::{Conv, Epilogue, Pass};
use convkit_geometry::row::RowRequest;
use convkit_geometry::{Activation, Op};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, Sample, ops, setting};
use cubecl::ir::FloatKind::{F16, F32};

use crate::described;
use crate::device::{check_in, context, context_for, run};

fn kernel(op: &Op, context: &Context) -> &'static str {
    Plan::new(op, context).unwrap().summary().kernel
}

fn depthwise(batch: usize, channels: usize, size: [usize; 3], kernel: [usize; 3]) -> Shape {
    Shape { groups: channels, ..Shape::new(batch, [channels; 2], size, kernel) }
}

fn passes(shape: Shape) -> [Op; 3] {
    Pass::ALL.map(|pass| ops::conv_pass(shape.geometry(), pass))
}

/// Both passes, for `[batch, channels, steps]`.
fn rows(request: RowRequest, shape: [usize; 3], kernel: usize) -> Vec<Op> {
    ops::row(ops::row_geometry(request, shape, kernel), ops::BOTH)
}

/// Plans small tensors as it would large ones: full boxes, and many of them in one cube's sum.
fn with_full_boxes(mut context: Context) -> Context {
    context.tuning.busy_cubes = 1;
    context
}

/// Checks that the shape picks the sliding kernels, and their results with small and full boxes.
#[track_caller]
fn check(context: &Context, sample: &Sample) {
    for context in [context.clone(), with_full_boxes(context.clone())] {
        assert_eq!(kernel(&sample.op, &context), "Slide", "{}", sample.op);
        check_in(&context, sample);
    }
}

#[track_caller]
fn check_all(ops: impl IntoIterator<Item = Op>) {
    let mut rng = Rng::with_seed(7);
    ops.into_iter().for_each(|op| check(&context(), &Sample::new(&mut rng, op)));
}

#[test]
fn what_cannot_slide_goes_to_other_kernels() {
    let context = described::context(F32);
    let usual = depthwise(2, 8, [1, 40, 40], [1, 3, 3]);
    let declined = [
        Shape { channels: [8, 16], ..usual },
        Shape { stride: [1, 1, 9], ..usual },
        Shape { stride: [1, 2, 2], dilation: [1, 2, 2], ..usual },
        depthwise(2, 8, [1, 40, 40], [1, 65, 65]),
    ];
    for op in declined.into_iter().flat_map(passes) {
        assert_ne!(kernel(&op, &context), "Slide", "{op}");
    }
    for (taps, stride, dilation) in [(3, 9, 1), (3, 2, 2), (5000, 1, 1)] {
        let request = RowRequest { stride, dilation, ..ops::causal(taps, true) };
        for op in rows(request, [2, 8, 100], taps) {
            assert_eq!(kernel(&op, &context), "Gather", "{op}");
        }
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn depthwise_layers_match_the_reference() {
    let layers = [
        // Several boxes along each axis, and several channels in a box.
        depthwise(2, 2, [1, 45, 150], [1, 3, 3]),
        depthwise(3, 53, [2, 7, 7], [1, 3, 3]),
        depthwise(1, 3, [11, 13, 37], [3; 3]),
        Shape { stride: [1, 2, 2], ..depthwise(2, 5, [1, 57, 70], [1, 5, 5]) },
        Shape { dilation: [2, 3, 19], ..depthwise(2, 3, [7, 11, 50], [2, 3, 3]) },
        // Whole chunks of taps and a rest, and sums of two levels.
        depthwise(1, 2, [1, 20, 40], [1, 9, 19]),
        // The window slides along another axis than the last.
        depthwise(2, 3, [30, 3, 7], [5, 1, 1]),
        Shape { stride: [1, 3, 1], ..depthwise(2, 3, [2, 50, 5], [1, 4, 1]) },
    ];
    check_all(layers.into_iter().flat_map(passes));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn random_depthwise_layers_match_the_reference() {
    let mut rng = Rng::with_seed(setting("CONVKIT_SEED", 1));
    for _ in 0..setting("CONVKIT_GEOMETRIES", 8) {
        let groups = rng.usize(1..12);
        let mut shape = Shape { groups, channels: [groups; 2], ..Shape::random(&mut rng) };
        shape.stride = [0, 1, 2].map(|axis| match shape.dilation[axis] {
            1 => shape.stride[axis],
            _ => 1,
        });
        check_all(passes(shape));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn ragged_rows_match_the_reference_in_both_layouts() {
    for channels_first in [false, true] {
        for (taps, stride, dilation) in [(35, 1, 1), (26, 3, 1), (3, 1, 21)] {
            let lengths = Some([700, 0, 333].into());
            let request =
                RowRequest { stride, dilation, lengths, ..ops::causal(taps, channels_first) };
            check_all(rows(request, [3, 19, 700], taps));
        }
    }
}

fn fused(shape: Shape, transposed: bool) -> Op {
    let epilogue = Epilogue {
        bias: true,
        norm: Some(1e-5),
        residual: true,
        activation: Activation::Silu,
        keeps_argument: true,
    };
    Conv { geometry: shape.geometry(), transposed, epilogue }.into()
}

#[test]
#[ignore = "needs a GPU adapter"]
fn the_epilogue_is_applied() {
    let shape = Shape { stride: [1, 2, 2], ..depthwise(2, 5, [1, 13, 18], [1, 3, 3]) };
    check_all([false, true].map(|transposed| fused(shape, transposed)));
}

#[test]
#[ignore = "needs a GPU adapter"]
fn half_precision_matches_the_reference() {
    let shape = Shape { stride: [1, 2, 2], ..depthwise(2, 5, [1, 31, 41], [1, 3, 3]) };
    let request = RowRequest { activation: Activation::Silu, ..ops::causal(4, false) };
    let mut rng = Rng::with_seed(7);
    for op in passes(shape).into_iter().chain(rows(request, [2, 21, 300], 4)) {
        check(&context_for(F16), &Sample::coarse(&mut rng, op));
    }
}

/// Equal terms round worst.
#[test]
#[ignore = "needs a GPU adapter"]
fn long_sums_stay_accurate() {
    let [wide_forward, ..] = passes(depthwise(1, 1, [1, 32, 32], [1, 31, 31]));
    let [.., large_plane] = passes(depthwise(1, 1, [1, 700, 700], [1, 3, 3]));
    // Each item is a box.
    let [.., many_items] = passes(depthwise(3000, 1, [1, 2, 2], [1, 3, 3]));
    let long_kernel = rows(ops::causal(1000, true), [1, 1, 1100], 1000);
    for op in [wide_forward, large_plane, many_items].into_iter().chain(long_kernel) {
        check(&context(), &Sample::constant(op, 0.1));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn gathered_rows_match_the_reference_and_keep_long_sums_accurate() {
    let context = context().forcing("Gather");
    for channels_first in [false, true] {
        let lengths = Some([90, 0, 41].into());
        let request =
            RowRequest { stride: 6, dilation: 4, lengths, ..ops::causal(5, channels_first) };
        for op in rows(request, [3, 19, 90], 5) {
            check_in(&context, &Sample::new(&mut Rng::with_seed(7), op));
        }
    }
    for op in rows(ops::causal(2, true), [2, 1, 50_000], 2) {
        check_in(&with_full_boxes(context.clone()), &Sample::constant(op, 0.1));
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_nan_reaches_only_the_results_that_read_it() {
    let shape = Shape { stride: [1, 2, 2], ..depthwise(2, 5, [1, 57, 70], [1, 5, 5]) };
    let [forward, input_grad, _] = passes(shape);
    let nans = |values: &[f64]| values.iter().map(|value| value.is_nan()).collect::<Vec<_>>();
    for op in [forward, input_grad] {
        let Sample { op, mut inputs, .. } = Sample::new(&mut Rng::with_seed(7), op);
        inputs["input"].iter_mut().step_by(499).for_each(|value| *value = f64::NAN);
        let expected = nans(&convkit_reference::compute(&op, &inputs)["output"]);
        assert!(expected.contains(&true) && expected.contains(&false));
        assert!(nans(&run(&op, &inputs)["output"]) == expected, "{op}");
    }
}

#[test]
#[ignore = "needs a GPU adapter"]
fn a_nan_that_no_window_reads_plays_no_part() {
    let unpadded = RowRequest { padding: (0, 0), ..ops::causal(3, true) };
    let strided = RowRequest { stride: 4, ..unpadded.clone() };
    let dilated = RowRequest { dilation: 5, ..unpadded };
    for (request, unread) in [(strided, [3, 7, 11, 12]), (dilated, [3, 4, 8, 9])] {
        for op in rows(request, [1, 1, 13], 3) {
            let mut sample = Sample::new(&mut Rng::with_seed(7), op);
            unread.into_iter().for_each(|step| sample.inputs["input"][step] = f64::NAN);
            check(&context(), &sample);
        }
    }
}
