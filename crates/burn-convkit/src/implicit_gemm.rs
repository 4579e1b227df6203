//! Burn's implicit GEMM, which runs half-precision convolutions on matrix units.
//!
//! Plain multiply-adds cannot keep up with those. The GPU kernels' plan chooses what comes here.

use burn::tensor::ops::ConvOptions;
use burn_cubecl::CubeRuntime;
use burn_cubecl::kernel::conv::{ConvStrategy, conv_data_backward, conv_forward};
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use convkit_cubecl::MatrixUnits;
use convkit_geometry::Axis;
use convkit_geometry::conv::{Conv, ConvInputs};

/// The output of a `conv` that [`MatrixUnits::accept`] takes, or Burn's reason for declining it.
pub(crate) fn implicit_gemm<R: CubeRuntime>(
    conv: &Conv,
    inputs: ConvInputs<&CubeTensor<R>>,
) -> Result<CubeTensor<R>, String> {
    by_burn(conv, inputs, ConvStrategy::ImplicitGemm)
}

fn by_burn<R: CubeRuntime>(
    conv: &Conv,
    inputs: ConvInputs<&CubeTensor<R>>,
    strategy: ConvStrategy,
) -> Result<CubeTensor<R>, String> {
    match conv.geometry.result_shape(conv.pass()).len() {
        4 => with_axes::<R, 2>(conv, inputs, strategy),
        5 => with_axes::<R, 3>(conv, inputs, strategy),
        rank => Err(format!("tensors of rank {rank} are not handed over")),
    }
}

fn with_axes<R: CubeRuntime, const N: usize>(
    conv: &Conv,
    inputs: ConvInputs<&CubeTensor<R>>,
    strategy: ConvStrategy,
) -> Result<CubeTensor<R>, String> {
    let axes = conv.geometry.axes();
    let each = |of: fn(Axis) -> usize| std::array::from_fn(|axis| of(axes[3 - N + axis]));
    let options = ConvOptions::<N>::new(
        each(|axis| axis.stride),
        each(|axis| axis.pad_before),
        each(|axis| axis.dilation),
        1,
    );
    let input = readable(inputs.input);
    let weight = readable(inputs.weight);
    let output = if conv.transposed {
        let shape = conv.geometry.result_shape(conv.pass()).into();
        conv_data_backward(input, weight, shape, options, strategy)
    } else {
        conv_forward(input, weight, inputs.bias.map(readable), options, strategy)
    };
    output.map_err(|error| format!("Burn declined it: {error:?}"))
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
    use convkit_geometry::conv::Epilogue;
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
    fn check(shape: Shape, transposed: bool) {
        let epilogue = Epilogue { bias: !transposed, ..Epilogue::default() };
        let conv = Conv { geometry: shape.geometry(), transposed, epilogue };
        let op = Op::from(conv);
        let mut rng = Rng::with_seed(1);
        let values = op.inputs().map(|_, spec| random_values(&mut rng, spec.len()));
        let tensors = op.inputs().map(|name, spec| upload(&values[name], spec.shape));
        let plain = ConvInputs::plain(&tensors["input"], &tensors["weight"]);
        let inputs = ConvInputs { bias: tensors.get("bias"), ..plain };

        let output = download(by_burn(&conv, inputs, ConvStrategy::Direct).unwrap());
        assert_eq!(output.shape.to_vec(), op.outputs()["output"].shape);
        let expected = &compute(&op, &values)["output"];
        let error = relative_error(&output.iter().collect::<Vec<f64>>(), expected);
        assert!(error <= 1e-5, "{op} is off by {error:e}");
    }

    #[test]
    #[ignore = "needs a GPU adapter"]
    fn what_is_handed_over_matches_the_reference() {
        let plain = Shape { dilation: [1, 1, 2], ..Shape::new(2, [17, 16], [3, 4, 7], [1, 3, 3]) };
        check(plain, false);
        check(plain, true);
        check(Shape { stride: [1, 2, 1], ..plain }, false);
    }

    #[test]
    #[ignore = "needs a GPU adapter"]
    fn a_broadcast_bias_is_handed_over_dense() {
        let broadcast = Unfused::float_expand(upload(&[1.0], vec![1]), vec![16].into());
        assert_eq!(broadcast.meta.strides()[0], 0);

        let bias = readable(&broadcast);
        assert_eq!(bias.meta.strides()[0], 1);
        assert_eq!(download(bias).iter().collect::<Vec<f64>>(), [1.0; 16]);
    }
}
