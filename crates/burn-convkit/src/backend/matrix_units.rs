//! Hands half-precision convolutions to Burn's implicit GEMM where that runs on matrix units.
//!
//! Plain multiply-adds cannot keep up with those. f32 stays on our kernels, since Burn would lower it
//! to TF32.

use burn::tensor::DType;
use burn::tensor::ops::ConvOptions;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::conv::{
    ConvStrategy, conv_data_backward, conv_forward, conv_weight_backward,
};
use burn_cubecl::tensor::CubeTensor;
use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};

/// Channels along a side of the smallest matrix that the units multiply.
const MATRIX_SIDE: usize = 16;

/// The result of `pass`, unless our own kernels should compute it.
pub(super) fn conv<R: CubeRuntime>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[CubeTensor<R>],
) -> Option<CubeTensor<R>> {
    let CubeTensor { client, dtype, .. } = &operands[0];
    let units = &client.properties().features.matmul.cmma;
    // On macOS, Burn sums half types in half precision.
    let usable = matches!(dtype, DType::F16 | DType::BF16)
        && !cfg!(target_os = "macos")
        && units
            .iter()
            .any(|unit| unit.a_type == (*dtype).into() && unit.cd_type == DType::F32.into());
    if usable { by_burn(geometry, pass, operands, ConvStrategy::ImplicitGemm) } else { None }
}

fn by_burn<R: CubeRuntime>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[CubeTensor<R>],
    strategy: ConvStrategy,
) -> Option<CubeTensor<R>> {
    let axes = geometry.axes();
    let padded_evenly = |axis: &Axis| {
        let starts =
            (axis.input + 2 * axis.pad_before).checked_sub((axis.kernel - 1) * axis.dilation + 1);
        starts.is_some_and(|last| last / axis.stride + 1 == axis.output)
    };
    let ranks = Pass::ALL.map(|pass| geometry.result_shape(pass).len());
    // Burn has no such kernel for groups or a strided input gradient, and adds no bias to that pass.
    let suits = geometry.winograd().is_none()
        && geometry.groups() == 1
        && geometry.batch() > 0
        && ranks[0] == ranks[2]
        && geometry.group_inputs().min(geometry.group_outputs()) >= MATRIX_SIDE
        && axes.iter().all(padded_evenly)
        && (pass != Pass::InputGrad
            || (operands.len() == 2 && axes.iter().all(|axis| axis.stride == 1)));
    let result = match ranks[0] {
        4 if suits => with_axes::<R, 2>(geometry, pass, operands, strategy),
        5 if suits => with_axes::<R, 3>(geometry, pass, operands, strategy),
        _ => None,
    };
    result.inspect(|_| log::trace!("{pass:?} of {geometry}: Burn's on CubeCL"))
}

fn with_axes<R: CubeRuntime, const N: usize>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[CubeTensor<R>],
    strategy: ConvStrategy,
) -> Option<CubeTensor<R>> {
    let each =
        |of: fn(Axis) -> usize| std::array::from_fn(|axis| of(geometry.axes()[3 - N + axis]));
    let options = ConvOptions::<N>::new(
        each(|axis| axis.stride),
        each(|axis| axis.pad_before),
        each(|axis| axis.dilation),
        1,
    );
    let (a, b, shape) =
        (operands[0].clone(), operands[1].clone(), geometry.result_shape(pass).into());
    // An error means that it has no kernel for this device or shape.
    match pass {
        Pass::Forward => conv_forward(a, b, operands.get(2).cloned(), options, strategy).ok(),
        Pass::InputGrad => conv_data_backward(a, b, shape, options, strategy).ok(),
        Pass::WeightGrad => conv_weight_backward(a, b, shape, options, strategy).ok(),
    }
}

/// With Burn's direct kernels in place of the implicit GEMM, which needs the hardware.
#[cfg(all(test, feature = "wgpu"))]
#[test]
fn what_is_handed_over_matches_the_reference() {
    use burn::backend::wgpu::{CubeBackend, WgpuRuntime};
    use burn::tensor::TensorData;
    use burn::tensor::ops::FloatTensorOps;
    use convkit_geometry::Op;
    use convkit_reference::shapes::Shape;
    use convkit_reference::{Rng, Sample};

    type Unfused = CubeBackend<WgpuRuntime, f32, i32, u32>;
    let plain = Shape { dilation: [1, 1, 2], ..Shape::new(2, [16, 17], [3, 4, 7], [1, 3, 3]) };
    let layers = [
        (plain, [true; 3]),
        (Shape { stride: [1, 2, 1], ..plain }, [true, false, true]),
        (Shape { padding: [(0, 0), (2, 0), (1, 1)], ..plain }, [false; 3]),
        (Shape { channels: [3, 17], ..plain }, [false; 3]),
    ];
    for (shape, expected) in layers {
        for (pass, handed_over) in Pass::ALL.into_iter().zip(expected) {
            let geometry = shape.geometry();
            let sample = Sample::new(&mut Rng::with_seed(1), Op::Conv(geometry, pass));
            let shapes = pass
                .operands()
                .map(|operand| geometry.result_shape(operand))
                .into_iter()
                .chain([vec![geometry.result_layout(pass)[1]]]);
            let upload = |(values, shape): (&Vec<f64>, Vec<usize>)| {
                Unfused::float_from_data(
                    TensorData::new(values.clone(), shape).convert::<f32>(),
                    &Default::default(),
                )
            };
            let operands: Vec<_> = sample.operands.iter().zip(shapes).map(upload).collect();
            assert!(conv(&geometry, pass, &operands).is_none(), "f32 is never handed over");
            let result = by_burn(&geometry, pass, &operands, ConvStrategy::Direct);
            assert_eq!(
                result.is_some(),
                handed_over && (pass != Pass::InputGrad || operands.len() == 2),
                "{pass:?} of {shape:?}"
            );
            if let Some(result) = result {
                let data = burn_cubecl::cubecl::future::block_on(Unfused::float_into_data(result))
                    .unwrap();
                assert_eq!(data.shape.to_vec(), geometry.result_shape(pass));
                sample.assert_results(&[data.iter().collect()], 1e-5, "Burn's kernels");
            }
        }
    }
}
