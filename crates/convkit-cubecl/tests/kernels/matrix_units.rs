//! What is handed to Burn's implicit GEMM, on devices that are only described.

use convkit_cubecl::{Declined, MatrixUnits};
use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_reference::Rng;
use convkit_reference::shapes::Shape;
use cubecl::features::MmaConfig;
use cubecl::ir::FloatKind::{BF16, F16, F32, F64, TF32};
use cubecl::ir::{ElemType, FloatKind, StorageType};

fn float(kind: FloatKind) -> StorageType {
    ElemType::Float(kind).into()
}

/// A device with these `(factor, sum)` types.
fn device(types: &[(FloatKind, FloatKind)]) -> MatrixUnits {
    let product = |&(factor, sum)| MmaConfig {
        a_type: float(factor),
        b_type: float(factor),
        cd_type: float(sum),
        m: 16,
        n: 16,
        k: 16,
    };
    MatrixUnits { products: types.iter().map(product).collect(), load_bits: 128 }
}

/// In f16 and without a bias, on a device that has the units.
fn choice(shape: Shape, pass: Pass) -> Result<(), Declined> {
    device(&[(F16, F32)]).accept(&shape.geometry(), pass, false, float(F16))
}

fn plain() -> Shape {
    Shape::new(2, [16, 32], [5, 6, 7], [3; 3])
}

#[test]
fn only_half_types_with_f32_sums_are_handed_over() {
    let accept = |units: &MatrixUnits, kind| {
        units.accept(&plain().geometry(), Pass::Forward, true, float(kind))
    };
    let every_type = device(&[(F16, F32), (BF16, F32), (TF32, F32), (F32, F32), (F64, F64)]);
    assert_eq!(accept(&every_type, F16), Ok(()));
    assert_eq!(accept(&every_type, BF16), Ok(()));
    assert_eq!(accept(&every_type, F32), Err(Declined::NotHalfPrecision));
    assert_eq!(accept(&every_type, F64), Err(Declined::NotHalfPrecision));
    assert_eq!(accept(&device(&[]), F16), Err(Declined::NoUnits));
    assert_eq!(accept(&device(&[(F16, F16)]), F16), Err(Declined::NoUnits));
    assert_eq!(accept(&device(&[(F16, F32)]), BF16), Err(Declined::NoUnits));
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
    assert_eq!(choice(plain(), Pass::WeightGrad), Err(Declined::LongSum));
    let wide = |channels| Shape { channels, ..plain() };
    assert_eq!(choice(wide([512, 512]), Pass::Forward), Ok(()));
    assert_eq!(choice(wide([1024, 16]), Pass::Forward), Err(Declined::LongSum));
    assert_eq!(choice(wide([16, 1024]), Pass::InputGrad), Err(Declined::LongSum));
}

#[test]
fn what_burn_cannot_express_is_kept() {
    let grouped = Shape { groups: 2, channels: [32, 32], ..plain() };
    for shape in [grouped, Shape { channels: [3, 32], ..plain() }, Shape { batch: 0, ..plain() }] {
        assert_eq!(choice(shape, Pass::Forward), Err(Declined::NoKernel), "{shape:?}");
    }
    let strided = Shape { stride: [1, 2, 1], ..plain() };
    assert_eq!(choice(strided, Pass::InputGrad), Err(Declined::NoKernel));
    let causal = Shape { padding: [(2, 0); 3], ..plain() };
    assert_eq!(choice(causal, Pass::Forward), Err(Declined::UnevenPadding));

    let units = device(&[(F16, F32)]);
    let geometry = plain().geometry();
    let transposed_with_bias = units.accept(&geometry, Pass::InputGrad, true, float(F16));
    assert_eq!(transposed_with_bias, Err(Declined::NoKernel));
    let tiled = geometry.with_winograd([2; 3]).unwrap();
    assert_eq!(units.accept(&tiled, Pass::Forward, false, float(F16)), Err(Declined::Winograd));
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
