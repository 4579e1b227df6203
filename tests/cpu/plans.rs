//! Which kernel a plan picks, and what a forced one computes.

use std::collections::BTreeSet;

use convkit_cpu::{Context, Float, Isa, Plan};
use convkit_geometry::conv::Pass;
use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Operand;
use convkit_geometry::resample::{InterpolateMode, Target};
use convkit_geometry::row::{Row, RowRequest};
use convkit_geometry::{Activation, Op};
use convkit_reference::operands::{narrow, slices, widen};
use convkit_reference::ops::{self, conv_pass};
use convkit_reference::shapes::Shape;
use convkit_reference::{Family, Rng, Sample, compute, random_values};

use crate::support::{audited, check};

fn assert_picks(op: &Op, kernel: &str) {
    for isa in Isa::available() {
        let summary = Plan::<f32>::new(op, &audited(isa)).unwrap().summary();
        assert_eq!((summary.kernel, summary.processor), (kernel, isa.name()), "{op}");
    }
}

fn image(channels: [usize; 2], side: usize, taps: usize) -> Shape {
    Shape::new(2, channels, [1, side, side], [1, taps, taps])
}

#[test]
fn each_kind_of_convolution_gets_its_kernel() {
    let depthwise = Shape { groups: 32, ..image([32, 32], 28, 3) };
    let halving = Shape { stride: [1, 2, 2], ..image([64, 64], 56, 3) };
    let patches = Shape { stride: [1, 16, 16], padding: [(0, 0); 3], ..image([3, 768], 224, 16) };
    let column = Shape { groups: 64, ..Shape::new(1, [64, 64], [1, 16_000, 1], [1, 9, 1]) };
    for (shape, pass, kernel) in [
        (image([64, 256], 56, 1), Pass::Forward, "Gemm"),
        (image([64, 256], 56, 1), Pass::InputGrad, "Gemm"),
        (image([64, 256], 56, 1), Pass::WeightGrad, "Gemm"),
        (image([3, 32], 224, 3), Pass::Forward, "Gemm"),
        (halving, Pass::InputGrad, "Gemm"),
        (patches, Pass::InputGrad, "Gemm"),
        (image([64, 64], 56, 3), Pass::WeightGrad, "ChannelLanes"),
        (image([2048, 64], 7, 3), Pass::Forward, "ChannelLanes"),
        (image([64, 1], 64, 3), Pass::Forward, "PositionLanes"),
        (image([64, 1], 64, 3), Pass::WeightGrad, "PositionLanes"),
        (depthwise, Pass::Forward, "DepthwiseLanes"),
        (depthwise, Pass::WeightGrad, "DepthwiseLanes"),
        (Shape { stride: [1, 2, 2], ..depthwise }, Pass::InputGrad, "DepthwiseLanes"),
        (column, Pass::Forward, "DepthwiseLanes"),
        (Shape { groups: 32, ..image([32, 32], 64, 7) }, Pass::Forward, "Depthwise"),
        (Shape { batch: 0, ..depthwise }, Pass::WeightGrad, "Zeros"),
    ] {
        assert_picks(&conv_pass(shape.geometry(), pass), kernel);
    }
}

#[test]
fn narrow_vectors_hold_the_positions_of_a_wide_depthwise_plane() {
    let op = conv_pass(Shape { groups: 32, ..image([32, 32], 56, 3) }.geometry(), Pass::Forward);
    for isa in Isa::available() {
        let has_16_lanes = ["avx512", "wide"].contains(&isa.name());
        let kernel = Plan::<f32>::new(&op, &audited(isa)).unwrap().summary().kernel;
        assert_eq!(kernel, if has_16_lanes { "DepthwiseLanes" } else { "Depthwise" });
    }
}

#[test]
fn winograd_shares_the_smaller_operand() {
    for (shape, pass, kernel) in [
        (image([64, 64], 56, 3), Pass::Forward, "WinogradSharedWeights"),
        (image([512, 512], 7, 3), Pass::Forward, "WinogradSharedImage"),
        (image([64, 64], 56, 3), Pass::WeightGrad, "Winograd"),
    ] {
        assert_picks(&conv_pass(shape.geometry().with_winograd([1, 4, 4]).unwrap(), pass), kernel);
    }
}

#[test]
fn a_row_convolution_at_stride_1_is_one_loop() {
    for (channels_first, stride, taps, kernel) in [
        (true, 1, 4, "AlongTime"),
        (false, 1, 4, "FewTaps"),
        (false, 1, 5, "AcrossChannels"),
        (true, 2, 4, "TimeLanes"),
        (false, 2, 5, "ChannelLanes"),
    ] {
        let request = RowRequest { stride, ..ops::causal(taps, channels_first) };
        let geometry = ops::row_geometry(request, [2, 64, 100], taps);
        assert_picks(&Row { geometry, bias: true }.into(), kernel);
    }
}

#[test]
fn small_planes_go_across_the_lanes() {
    for (sets, shape, kernel) in [
        (Sets::Channels, &[256, 512, 2, 2][..], "SetLanes"),
        (Sets::Groups(4), &[100_000, 16], "SetLanes"),
        (Sets::Positions, &[2, 96, 4, 4], "SetLanes"),
        (Sets::Positions, &[2, 96, 56, 56], "Columns"),
        (Sets::Channels, &[8, 64, 56, 56], "WholeSets"),
        (Sets::Channels, &[8, 2048, 7, 7], "WholeSets"),
        (Sets::Groups(2), &[1, 16, 64, 64, 64], "Planes"),
        (Sets::Channels, &[100_000, 32], "Rows"),
    ] {
        for op in ops::norm(sets, shape, Activation::Relu, ops::BOTH) {
            assert_picks(&op, kernel);
        }
    }
    for (side, kernel) in [(7, "PlaneLanes"), (56, "RowLanes")] {
        assert_picks(&ops::adaptive_pool(&[8, 64, side, side], &[1, 1])[0], kernel);
    }
}

#[test]
fn small_strides_use_permutes_where_the_processor_has_them() {
    let halving = Shape { stride: [2; 3], ..image([64, 64], 56, 3) };
    let max = ops::pool(ops::pool_geometry(&halving, 2, false));
    let average = ops::avg_pool(&halving, 2, false, true);
    for isa in Isa::available() {
        let has_permutes = ["avx2", "avx512"].contains(&isa.name());
        for (ops, otherwise) in [(&max[..2], "ChannelLanes"), (&average, "RowLanes")] {
            for op in ops {
                let kernel = Plan::<f32>::new(op, &audited(isa)).unwrap().summary().kernel;
                assert_eq!(kernel, if has_permutes { "PositionLanes" } else { otherwise }, "{op}");
            }
        }
    }
}

#[test]
fn an_enlargement_widens_each_row_once_where_the_processor_has_permutes() {
    let op =
        &ops::resize(&[2, 8, 20, 20], Target::Scale(vec![2.0; 2]), InterpolateMode::Linear, false)
            [0];
    for isa in Isa::available().filter(|isa| ["avx2", "avx512"].contains(&isa.name())) {
        assert_eq!(Plan::<f32>::new(op, &audited(isa)).unwrap().summary().kernel, "WidthFirst");
    }
    let forced = Context { kernel: Some("WidthFirst"), ..Context::current() };
    assert!(Plan::<f32>::new(op, &forced).is_ok());
}

/// Also on the geometries for which a plan would pick another.
fn check_forced(families: &[Family], kernels: &[&'static str]) {
    let mut rng = Rng::with_seed(4);
    let mut ran = BTreeSet::new();
    for family in families.iter().cycle().take(100 * families.len()) {
        for op in family.random(&mut rng) {
            let sample = Sample::new(&mut rng, op);
            for &kernel in kernels {
                let contexts =
                    Isa::available().map(|isa| Context { kernel: Some(kernel), ..audited(isa) });
                for context in
                    contexts.filter(|context| Plan::<f32>::new(&sample.op, context).is_ok())
                {
                    check::<f32>(&context, &sample);
                    ran.insert(kernel);
                }
            }
        }
    }
    assert_eq!(ran, kernels.iter().copied().collect());
}

#[test]
fn every_convolution_kernel_can_be_forced() {
    let kernels = [
        "ChannelLanes",
        "PositionLanes",
        "Depthwise",
        "DepthwiseLanes",
        "Gemm",
        "WinogradSharedWeights",
        "WinogradSharedImage",
    ];
    check_forced(&[Family::Conv, Family::Winograd, Family::Fused], &kernels);
}

#[test]
fn every_row_kernel_can_be_forced() {
    check_forced(
        &[Family::Row],
        &["AlongTime", "AcrossChannels", "FewTaps", "TimeLanes", "ChannelLanes"],
    );
}

#[test]
fn every_norm_pool_and_resampling_kernel_can_be_forced() {
    check_forced(&[Family::Norm], &["Columns", "Planes", "Rows", "SetLanes", "WholeSets"]);
    check_forced(&[Family::Resample], &["PlaneLanes", "PositionLanes", "RowLanes", "WidthFirst"]);
    check_forced(&[Family::Pool], &["ChannelLanes", "PositionLanes"]);
}

#[test]
fn a_forced_kernel_that_cannot_do_the_work_is_refused() {
    let op = conv_pass(image([4, 4], 32, 3).geometry(), Pass::Forward);
    let context = Context { kernel: Some("Depthwise"), ..Context::current() };
    let refusal = Plan::<f32>::new(&op, &context).err().expect("a refusal");
    assert_eq!(refusal.to_string(), format!("the CPU has no kernel named Depthwise for {op}"));
}

#[test]
fn weights_that_were_packed_once_serve_many_inputs() {
    let mut rng = Rng::with_seed(6);
    let context = Context { keeps_weights: true, ..audited(Isa::best()) };
    let layers = [image([20, 24], 30, 3), image([70, 90], 6, 3)];
    for geometry in layers.iter().flat_map(|shape| shape.geometry().algorithms()) {
        // A direct forward pass reads the weight where it lies.
        let mut sample = Sample::new(&mut rng, conv_pass(geometry, Pass::InputGrad));
        let plan = Plan::<f64>::new(&sample.op, &context).unwrap();
        let packed = plan.pack(slices(&narrow(&sample.op, &sample.inputs, f64::from_f64)));
        assert!(packed.bytes() >= size_of_val(&sample.inputs["weight"][..]), "{}", sample.op);
        for _ in 0..2 {
            sample.inputs["input"] = random_values(&mut rng, sample.inputs["input"].len());
            sample.expected = compute(&sample.op, &sample.inputs);
            // Running must not pack again, so it is given a weight that would show that.
            let mut inputs = narrow(&sample.op, &sample.inputs, f64::from_f64);
            inputs["weight"] = Operand::Float(vec![f64::NAN; sample.inputs["weight"].len()]);
            sample.assert_results(&widen(packed.run(slices(&inputs))), 1e-11, "packed weights");
        }
    }
}

#[test]
#[should_panic(expected = "the inputs of Forward")]
fn a_short_input_is_refused() {
    let op = conv_pass(Shape::new(1, [1, 1], [2; 3], [1; 3]).geometry(), Pass::Forward);
    let inputs = [("input", &[0f32; 7][..]), ("weight", &[0.0])];
    convkit_cpu::run(
        &op,
        inputs.into_iter().map(|(name, values)| (name, Operand::Float(values))).collect(),
    );
}
