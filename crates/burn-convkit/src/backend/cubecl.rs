//! Any CubeCL runtime on the GPU kernels.

use burn::tensor::DType;
use burn::tensor::ops::FloatTensor;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use convkit_cubecl::{Gpu, GpuError};
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::ConvkitBackend;
use crate::operands::or_panic;

impl<R: CubeRuntime, F: FloatElement, I: IntElement, Bool: BoolElement> ConvkitBackend
    for CubeBackend<R, F, I, Bool>
{
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        convkit_cubecl::fastest_conv(geometry)
    }

    fn convkit_check_conv(
        geometry: &ConvGeometry,
        device: &Self::Device,
        dtype: DType,
    ) -> Result<(), String> {
        Gpu::<R>::new(device, dtype.into())
            .and_then(|gpu| gpu.check_conv(geometry))
            .map_err(|error| error.to_string())
    }

    fn convkit_conv(
        geometry: &ConvGeometry,
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        launch(
            operands.into_iter().chain(bias).collect(),
            geometry.result_shape(pass),
            |gpu, inputs| gpu.conv(geometry, pass, [&inputs[0], &inputs[1]], inputs.get(2)),
        )
    }

    fn convkit_check_sparse(
        map: &Map,
        device: &Self::Device,
        dtype: DType,
        len: usize,
    ) -> Result<(), String> {
        Gpu::<R>::new(device, dtype.into())
            .and_then(|gpu| gpu.check_sparse(map, len))
            .map_err(|error| error.to_string())
    }

    fn convkit_sparse_conv(
        map: &Map,
        channels: [usize; 2],
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        launch(
            operands.into_iter().chain(bias).collect(),
            map.result_shape(channels, pass),
            |gpu, inputs| {
                gpu.sparse_conv(map, channels, pass, [&inputs[0], &inputs[1]], inputs.get(2))
            },
        )
    }

    fn convkit_sparse_pool(
        map: &Map,
        pool: Pool,
        operands: Vec<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        let channels = operands[0].meta.shape()[1];
        launch(operands, vec![pool.rows(map).1, channels], |gpu, inputs| {
            gpu.sparse_pool(map, channels, pool, inputs)
        })
    }

    fn convkit_channel_sum(values: FloatTensor<Self>, layout: [usize; 3]) -> FloatTensor<Self> {
        launch(vec![values], vec![layout[1]], |gpu, inputs| gpu.channel_sum(&inputs[0], layout))
    }
}

/// Runs `kernel` on dense copies of any inputs that are permuted, broadcast or pitched.
fn launch<R: CubeRuntime>(
    inputs: Vec<CubeTensor<R>>,
    shape: Vec<usize>,
    kernel: impl FnOnce(Gpu<R>, &[Handle]) -> Result<Handle, GpuError>,
) -> CubeTensor<R> {
    let CubeTensor { client, device, dtype, .. } = inputs[0].clone();
    let dense = |input: CubeTensor<R>| {
        if input.meta.num_elements() == 0 { input } else { into_contiguous(input) }
    };
    let handles: Vec<Handle> = inputs.into_iter().map(|input| dense(input).handle).collect();
    let result = or_panic(Gpu::new(&device, dtype.into()).and_then(|gpu| kernel(gpu, &handles)));
    CubeTensor::new_contiguous(client, device, shape.into(), result, dtype)
}
