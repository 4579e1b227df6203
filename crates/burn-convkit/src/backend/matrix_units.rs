//! Hands half-precision convolutions to Burn's implicit GEMM where that runs on matrix units.
//!
//! Plain multiply-adds cannot keep up with those. [`MatrixUnits`] chooses what is handed over.

use burn::tensor::ops::ConvOptions;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::conv::{ConvStrategy, conv_data_backward, conv_forward};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use convkit_cubecl::MatrixUnits;
use convkit_geometry::Axis;
use convkit_geometry::conv::{ConvGeometry, Pass};

/// The result of `pass`, unless our own kernels should compute it.
pub(super) fn conv<R: CubeRuntime>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[CubeTensor<R>],
) -> Option<CubeTensor<R>> {
    let CubeTensor { client, dtype, .. } = &operands[0];
    let has_bias = operands.len() > 2;
    MatrixUnits::of(client.properties()).accept(geometry, pass, has_bias, (*dtype).into()).ok()?;
    by_burn(geometry, pass, operands, ConvStrategy::ImplicitGemm)
}

/// Nothing if Burn has no kernel for this device or shape.
fn by_burn<R: CubeRuntime>(
    geometry: &ConvGeometry,
    pass: Pass,
    operands: &[CubeTensor<R>],
    strategy: ConvStrategy,
) -> Option<CubeTensor<R>> {
    let result = match geometry.result_shape(pass).len() {
        4 => with_axes::<R, 2>(geometry, pass, operands, strategy),
        5 => with_axes::<R, 3>(geometry, pass, operands, strategy),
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
    let image = readable(&operands[0]);
    let weight = readable(&operands[1]);
    match pass {
        Pass::Forward => {
            let bias = operands.get(2).map(readable);
            conv_forward(image, weight, bias, options, strategy).ok()
        }
        Pass::InputGrad => {
            let shape = geometry.result_shape(pass).into();
            conv_data_backward(image, weight, shape, options, strategy).ok()
        }
        Pass::WeightGrad => None,
    }
}

/// `operand`, or a dense copy if the implicit GEMM would misread its strides.
fn readable<R: CubeRuntime>(operand: &CubeTensor<R>) -> CubeTensor<R> {
    if MatrixUnits::can_read(operand.meta.strides()) {
        operand.clone()
    } else {
        into_contiguous(operand.clone())
    }
}

/// The choice itself is tested in `convkit-cubecl`.
#[cfg(all(test, feature = "wgpu"))]
mod tests {
    use burn::backend::wgpu::{CubeBackend, WgpuRuntime};
    use burn::tensor::TensorData;
    use burn::tensor::ops::FloatTensorOps;
    use burn_cubecl::cubecl::future::block_on;
    use convkit_geometry::Op;
    use convkit_reference::shapes::Shape;
    use convkit_reference::{Rng, compute, random_values, relative_error};

    use super::*;

    type Unfused = CubeBackend<WgpuRuntime, f32, i32, u32>;

    fn upload(values: &[f64], shape: Vec<usize>) -> CubeTensor<WgpuRuntime> {
        let data = TensorData::new(values.to_vec(), shape).convert::<f32>();
        Unfused::float_from_data(data, &Default::default())
    }

    fn download(tensor: CubeTensor<WgpuRuntime>) -> TensorData {
        block_on(Unfused::float_into_data(tensor)).unwrap()
    }

    /// With Burn's direct kernels in place of the implicit GEMM, which needs the hardware.
    fn check(shape: Shape, pass: Pass) {
        let geometry = shape.geometry();
        let mut shapes = pass.operands().map(|operand| geometry.result_shape(operand)).to_vec();
        if pass == Pass::Forward {
            shapes.push(vec![shape.channels[1]]);
        }
        let mut rng = Rng::with_seed(1);
        let values: Vec<_> =
            shapes.iter().map(|shape| random_values(&mut rng, shape.iter().product())).collect();
        let values: Vec<_> = values.iter().map(Vec::as_slice).collect();
        let operands: Vec<_> =
            values.iter().zip(shapes).map(|(values, shape)| upload(values, shape)).collect();

        let result = download(by_burn(&geometry, pass, &operands, ConvStrategy::Direct).unwrap());
        assert_eq!(result.shape.to_vec(), geometry.result_shape(pass));
        let expected = compute(&Op::Conv(geometry, pass), &values);
        let error = relative_error(&result.iter().collect::<Vec<f64>>(), &expected[0]);
        assert!(error <= 1e-5, "{pass:?} of {shape:?} is off by {error:e}");
    }

    #[test]
    fn what_is_handed_over_matches_the_reference() {
        let plain = Shape { dilation: [1, 1, 2], ..Shape::new(2, [17, 16], [3, 4, 7], [1, 3, 3]) };
        check(plain, Pass::Forward);
        check(plain, Pass::InputGrad);
        check(Shape { stride: [1, 2, 1], ..plain }, Pass::Forward);
    }

    #[test]
    fn a_broadcast_bias_is_handed_over_dense() {
        let broadcast = Unfused::float_expand(upload(&[1.0], vec![1]), vec![16].into());
        assert_eq!(broadcast.meta.strides()[0], 0);

        let bias = readable(&broadcast);
        assert_eq!(bias.meta.strides()[0], 1);
        assert_eq!(download(bias).iter().collect::<Vec<f64>>(), [1.0; 16]);
    }
}
