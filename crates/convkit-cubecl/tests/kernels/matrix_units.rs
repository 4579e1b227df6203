//! What is handed to Burn's implicit GEMM, on devices that are only described.

use convkit_cubecl::{Context, Declined, MatrixUnits, Plan, Unsupported};
use convkit_geometry::conv::{Conv, ConvGeometry, Epilogue, Pass};
use convkit_geometry::operator::Operand;
use convkit_geometry::plan::recorder::plans_run_by;
use convkit_geometry::{Activation, Axis, Op};
use convkit_reference::shapes::Shape;
use convkit_reference::{Rng, ops};
use cubecl::features::MmaConfig;
use cubecl::ir::FloatKind;
use cubecl::ir::FloatKind::{BF16, F16, F32, F64, TF32};

use crate::described::{self, float};

/// For tensors of `element`, on a device that multiplies these `(factor, sum)` types.
fn context(element: FloatKind, types: &[(FloatKind, FloatKind)]) -> Context {
    let product = |&(factor, sum)| MmaConfig {
        a_type: float(factor),
        b_type: float(factor),
        cd_type: float(sum),
        m: 16,
        n: 16,
        k: 16,
    };
    let mut context = described::context(element);
    context.device.matrix_units =
        MatrixUnits { products: types.iter().map(product).collect(), load_bits: 128 };
    context
}

fn capable() -> Context {
    context(F16, &[(F16, F32)])
}

/// Whether the plan of `op` is for matrix units. Forcing them tells why not.
fn choice_in(context: &Context, op: &Op) -> Result<(), Declined> {
    let is_chosen = Plan::new(op, context).unwrap().summary().kernel == "MatrixUnits";
    match Plan::new(op, &context.clone().forcing("MatrixUnits")) {
        Ok(_) if is_chosen => Ok(()),
        Err(Unsupported::MatrixUnits(declined)) if !is_chosen => Err(declined),
        other => panic!("forcing matrix units on {op} gives {other:?}"),
    }
}

/// In f16 and without a bias, on a device that has the units.
fn choice(shape: Shape, pass: Pass) -> Result<(), Declined> {
    choice_in(&capable(), &ops::conv_pass(shape.geometry(), pass))
}

fn with_epilogue(shape: Shape, transposed: bool, epilogue: Epilogue) -> Op {
    Conv { geometry: shape.geometry(), transposed, epilogue }.into()
}

fn biased() -> Epilogue {
    Epilogue { bias: true, ..Epilogue::default() }
}

fn plain() -> Shape {
    Shape::new(2, [16, 32], [5, 6, 7], [3; 3])
}

#[test]
fn only_half_types_with_f32_sums_are_handed_over() {
    let op = with_epilogue(plain(), false, biased());
    let choice = |element, types: &[_]| choice_in(&context(element, types), &op);
    let every_type = [(F16, F32), (BF16, F32), (TF32, F32), (F32, F32), (F64, F64)];
    assert_eq!(choice(F16, &every_type), Ok(()));
    assert_eq!(choice(BF16, &every_type), Ok(()));
    assert_eq!(choice(F32, &every_type), Err(Declined::NotHalfPrecision));
    assert_eq!(choice(F64, &every_type), Err(Declined::NotHalfPrecision));
    assert_eq!(choice(F16, &[]), Err(Declined::NoUnits));
    assert_eq!(choice(F16, &[(F16, F16)]), Err(Declined::NoUnits));
    assert_eq!(choice(BF16, &[(F16, F32)]), Err(Declined::NoUnits));
}

#[test]
fn the_implicit_gemm_is_called_only_by_its_plan_and_may_decline() {
    let op = with_epilogue(Shape { batch: 11, ..plain() }, false, biased());
    let inputs = op.inputs().map(|name, _| Operand::Float(name.to_owned()));
    let plan = Plan::new(&op, &capable()).unwrap();
    let plans = plans_run_by(|| {
        let outputs = plan.hand_over(&inputs, |_, inputs| {
            Ok(format!("{} * {} + {}", inputs.input, inputs.weight, inputs.bias.unwrap()))
        });
        assert_eq!(outputs.unwrap()["output"], Operand::Float("input * weight + bias".into()));
        assert_eq!(plan.hand_over(&inputs, |_, _| Err("no kernel".into())), None);

        let own = Plan::new(&op, &capable().forcing("Tiled")).unwrap();
        assert_eq!(own.hand_over(&inputs, |_, _| panic!("it was handed over")), None);
    });
    let own = plans.iter().filter(|(run, _)| run.to_string() == op.to_string());
    assert_eq!(own.map(|(_, summary)| summary.kernel).collect::<Vec<_>>(), ["MatrixUnits"]);
}

#[test]
fn the_plan_states_the_copies_that_the_implicit_gemm_makes() {
    let op = with_epilogue(Shape { size: [40; 3], ..plain() }, false, biased());
    let plan = Plan::new(&op, &capable()).unwrap();
    assert_eq!(plan.scratch_bytes(), 2 * op.inputs()["input"].len());
    assert_eq!(plan.packed_bytes(), 2 * op.inputs()["weight"].len());
}

#[test]
fn a_residual_or_an_activation_is_kept() {
    let epilogues = [
        Epilogue { residual: true, ..biased() },
        Epilogue { activation: Activation::Relu, ..biased() },
        Epilogue { keeps_argument: true, ..biased() },
    ];
    for epilogue in epilogues {
        let op = with_epilogue(plain(), false, epilogue);
        assert_eq!(choice_in(&capable(), &op), Err(Declined::Epilogue), "{epilogue:?}");
    }
}

#[test]
fn ordinary_layers_are_handed_over() {
    let unpadded = Shape { padding: [(0, 0); 3], ..plain() };
    assert_eq!(choice(plain(), Pass::Forward), Ok(()));
    assert_eq!(
        choice(Shape { stride: [2; 3], dilation: [1, 1, 2], ..unpadded }, Pass::Forward),
        Ok(())
    );
    assert_eq!(choice(plain(), Pass::InputGrad), Ok(()));
    assert_eq!(choice(Shape { kernel: [1; 3], ..unpadded }, Pass::InputGrad), Ok(()));
    let one_axis = Shape { padding: [(0, 0), (1, 1), (0, 0)], ..plain() };
    assert_eq!(choice(one_axis, Pass::InputGrad), Ok(()));
}

#[test]
fn an_unpadded_input_gradient_is_kept() {
    let smallest = Shape::new(1, [16, 16], [1, 2, 2], [1, 1, 2]);
    assert_eq!(choice(smallest, Pass::InputGrad), Err(Declined::UncheckedPositions));
    let dilated = Shape { padding: [(0, 0); 3], dilation: [2; 3], ..plain() };
    assert_eq!(choice(dilated, Pass::InputGrad), Err(Declined::UncheckedPositions));
}

#[test]
fn an_input_gradient_whose_channels_do_not_fill_their_loads_is_kept() {
    // 20 is rounded up to 24, which cubek compares with the 24 inputs.
    let shape = Shape { channels: [24, 20], ..plain() };
    assert_eq!(choice(shape, Pass::InputGrad), Err(Declined::UncheckedChannels));
    assert_eq!(choice(shape, Pass::Forward), Ok(()));
}

#[test]
fn long_sums_are_kept() {
    assert_eq!(choice(plain(), Pass::WeightGrad), Err(Declined::OtherOperator));
    let wide = |channels| Shape { channels, ..plain() };
    assert_eq!(choice(wide([512, 512]), Pass::Forward), Ok(()));
    assert_eq!(choice(wide([1024, 16]), Pass::Forward), Err(Declined::LongSum));
    assert_eq!(choice(wide([16, 1024]), Pass::InputGrad), Err(Declined::LongSum));
}

#[test]
fn what_burn_cannot_express_is_kept() {
    let grouped = Shape { groups: 2, channels: [32, 32], ..plain() };
    for shape in [grouped, Shape { channels: [3, 32], ..plain() }] {
        assert_eq!(choice(shape, Pass::Forward), Err(Declined::NoKernel), "{shape:?}");
    }
    let strided = Shape { stride: [1, 2, 1], ..plain() };
    assert_eq!(choice(strided, Pass::InputGrad), Err(Declined::NoKernel));
    let causal = Shape { padding: [(2, 0); 3], ..plain() };
    assert_eq!(choice(causal, Pass::Forward), Err(Declined::UnevenPadding));

    let transposed_with_bias = with_epilogue(plain(), true, biased());
    assert_eq!(choice_in(&capable(), &transposed_with_bias), Err(Declined::NoKernel));
    let tiled = ops::conv_pass(plain().geometry().with_winograd([2; 3]).unwrap(), Pass::Forward);
    assert_eq!(choice_in(&capable(), &tiled), Err(Declined::Winograd));
    let empty = ops::conv_pass(Shape { batch: 0, ..plain() }.geometry(), Pass::Forward);
    assert_eq!(Plan::new(&empty, &capable()).unwrap().summary().kernel, "Zeros");
}

/// Whether cubek's `Im2colLayout` gives some position outside the image that it reads.
fn leaves_the_image(axis: Axis, pass: Pass) -> bool {
    let [input, output, stride] = [axis.input, axis.output, axis.stride].map(|len| len as isize);
    let mut offsets = (0..axis.kernel).map(|tap| axis.tap_offset(tap));
    offsets.any(|offset| match pass {
        Pass::InputGrad => (0..input).any(|at| !(0..output).contains(&(at - offset))),
        _ => (0..output).any(|at| !(0..input).contains(&(at * stride + offset))),
    })
}

/// Whether it reads such a position: `should_check_spatial_bounds` asks only for padding.
fn reads_unchecked(geometry: &ConvGeometry, pass: Pass) -> bool {
    let axes = geometry.axes();
    axes.iter().all(|axis| axis.pad_before == 0)
        && axes.into_iter().any(|axis| leaves_the_image(axis, pass))
}

#[test]
fn nothing_that_is_handed_over_reads_outside_its_image() {
    let mut rng = Rng::with_seed(1);
    let mut handed_over = 0;
    for _ in 0..20_000 {
        let shape = Shape { groups: 1, channels: [16, 16], ..Shape::random(&mut rng) };
        // Moves all the padding to the end, where cubek does not see it.
        let at_end = shape.padding.map(|(before, after)| (0, before + after));
        for shape in [shape, Shape { padding: at_end, ..shape }] {
            for pass in Pass::ALL.into_iter().filter(|&pass| choice(shape, pass).is_ok()) {
                assert!(!reads_unchecked(&shape.geometry(), pass), "{pass:?} of {shape:?}");
                handed_over += 1;
            }
        }
    }
    assert!(handed_over > 1000, "only {handed_over} were handed over");
}

#[test]
fn strides_that_would_be_misread_need_a_copy() {
    assert!(MatrixUnits::can_read(&[1]));
    assert!(!MatrixUnits::can_read(&[0]), "a broadcast bias");
    assert!(!MatrixUnits::can_read(&[2]), "a column of a matrix as the bias");

    assert!(MatrixUnits::can_read(&[96, 6, 3, 1]), "channels first");
    assert!(MatrixUnits::can_read(&[96, 1, 48, 16]), "channels last");
    assert!(MatrixUnits::can_read(&[0, 1, 48, 16]), "a broadcast batch");
    assert!(!MatrixUnits::can_read(&[100, 1, 50, 16]), "rows that start inside a vector");
}
