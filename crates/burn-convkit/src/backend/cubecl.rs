//! Any CubeCL runtime on the GPU kernels.

use burn::tensor::DType;
use burn::tensor::ops::FloatTensor;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use convkit_cubecl::Gpu;
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

use crate::ConvkitBackend;
use crate::operands::{or_panic, result_dtype};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, Bool: BoolElement> ConvkitBackend
    for CubeBackend<R, F, I, Bool>
{
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        convkit_cubecl::fastest_conv(geometry)
    }

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        Gpu::<R>::new(device, dtype.into())
            .and_then(|gpu| gpu.check(op))
            .map_err(|error| error.to_string())
    }

    /// On dense copies of any operands that are permuted, broadcast or pitched.
    fn convkit_run(op: &Op, operands: Vec<FloatTensor<Self>>) -> Vec<FloatTensor<Self>> {
        if let Op::Conv(geometry, pass) = op
            && let Some(result) = super::matrix_units::conv(geometry, *pass, &operands)
        {
            return vec![result];
        }
        let CubeTensor { client, device, dtype, .. } = operands[0].clone();
        let dense = |operand: CubeTensor<R>| {
            if operand.meta.num_elements() == 0 { operand } else { into_contiguous(operand) }
        };
        let handles: Vec<Handle> =
            operands.into_iter().map(|operand| dense(operand).handle).collect();
        let results =
            or_panic(Gpu::<R>::new(&device, dtype.into()).and_then(|gpu| gpu.run(op, &handles)));
        let tensor = |(handle, shape): (Handle, Vec<usize>)| {
            CubeTensor::new_contiguous(
                client.clone(),
                device.clone(),
                shape.into(),
                handle,
                result_dtype(op, dtype),
            )
        };
        results.into_iter().zip(op.result_shapes()).map(tensor).collect()
    }
}
