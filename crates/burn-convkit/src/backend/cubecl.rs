//! Any CubeCL runtime on the GPU kernels.

use burn::tensor::DType;
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::kernel::into_contiguous;
use burn_cubecl::tensor::CubeTensor;
use burn_cubecl::{BoolElement, CubeBackend, CubeRuntime, FloatElement, IntElement};
use convkit_cubecl::{Context, Plan, Unsupported};
use convkit_geometry::Op;
use convkit_geometry::plan::Choices;

use super::extension::ConvkitBackend;
use crate::operands::{Tensors, dtype_of, leading, or_panic};

impl<R: CubeRuntime, F: FloatElement, I: IntElement, Bool: BoolElement> ConvkitBackend
    for CubeBackend<R, F, I, Bool>
{
    const CONVKIT_CHOICES: Choices = convkit_cubecl::CHOICES;

    fn convkit_check(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        plan::<R>(op, device, dtype).map(drop).map_err(|error| error.to_string())
    }

    fn convkit_upload_maps(op: &Op, device: &Self::Device, dtype: DType) -> Result<(), String> {
        let plan = plan::<R>(op, device, dtype).map_err(|error| error.to_string())?;
        plan.upload_maps::<R>(device);
        Ok(())
    }

    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        let CubeTensor { client, device, dtype, .. } = leading(&inputs).clone();
        let plan = or_panic(plan::<R>(op, &device, dtype));
        let inputs = inputs.map(|_, input| input.map(dense, dense));
        let specs = op.outputs();
        or_panic(plan.run::<R>(&device, inputs)).map(|name, output| {
            let spec = &specs[name];
            let tensor = |handle| {
                let shape = spec.shape.clone().into();
                let dtype = dtype_of(spec.kind, dtype);
                CubeTensor::new_contiguous(client.clone(), device.clone(), shape, handle, dtype)
            };
            output.map(tensor, tensor)
        })
    }
}

fn plan<R: CubeRuntime>(op: &Op, device: &R::Device, dtype: DType) -> Result<Plan, Unsupported> {
    let context = Context::of::<R>(device, dtype.into());
    Plan::new(op, &Context { allows_tf32: crate::gpu::allows_tf32(), ..context })
}

/// The tensor's buffer, or a dense copy if it is permuted, broadcast or pitched.
fn dense<R: CubeRuntime>(tensor: CubeTensor<R>) -> Handle {
    if tensor.meta.num_elements() == 0 { tensor.handle } else { into_contiguous(tensor).handle }
}
