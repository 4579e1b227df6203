//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::borrow::Cow;
use std::time::Instant;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Element, TensorData, TensorMetadata};
use bytemuck::Pod;
use convkit_geometry::Op;

use crate::operands::{Tensors, dtype_of, leading};

/// The target under which the time of each call is logged.
const TIMES: &str = "burn_convkit::times";

/// A tensor that lives in host memory.
pub(super) trait HostTensor {
    /// The values in row-major order, copied only if they are not stored that way. They must be `T`s.
    fn values<T: Element + Pod>(&self) -> Cow<'_, [T]>;

    /// Takes over `data` without a copy.
    fn adopt(data: TensorData) -> Self;
}

/// The outputs of `op`. Half types are computed in f32.
pub(super) fn run<B: Backend>(op: &Op, inputs: Tensors<B>) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let start = log::log_enabled!(target: TIMES, log::Level::Trace).then(Instant::now);
    let outputs = if leading(&inputs).dtype() == DType::F64 {
        run_in::<B, f64>(op, inputs)
    } else {
        run_in::<B, f32>(op, inputs)
    };
    if let Some(start) = start {
        log::trace!(target: TIMES, "{} took {} ns", op.name(), start.elapsed().as_nanos());
    }
    outputs
}

/// Computes in `T`, to which it converts any float operand of another type.
fn run_in<B: Backend, T: convkit_cpu::Element + Element + Pod>(
    op: &Op,
    inputs: Tensors<B>,
) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let dtype = leading(&inputs).dtype();
    let widen = |floats| cast::<B>(floats, T::dtype());
    let inputs = inputs.map(|_, input| input.map(widen, |indices| indices));
    let values = inputs.as_ref().map(|_, input| {
        input.as_ref().map(|floats| floats.values::<T>(), |indices| indices.values::<i32>())
    });
    let slices = values.as_ref().map(|_, input| input.as_ref().map(AsRef::as_ref, AsRef::as_ref));

    let mut specs = op.outputs();
    convkit_cpu::run::<T>(op, slices).map(|name, output| {
        let spec = specs.take(name).expect("an output that the operator lists");
        let narrow = |floats| cast::<B>(floats, dtype_of(spec.kind, dtype));
        let output =
            output.map(|floats| adopt(floats, &spec.shape), |indices| adopt(indices, &spec.shape));
        output.map(narrow, |indices| indices)
    })
}

fn adopt<T: Element, Host: HostTensor>(values: Vec<T>, shape: &[usize]) -> Host {
    Host::adopt(TensorData::new(values, shape))
}

/// Not every backend can cast an empty tensor.
fn cast<B: Backend>(tensor: FloatTensor<B>, dtype: DType) -> FloatTensor<B> {
    if tensor.dtype() == dtype {
        tensor
    } else if tensor.shape().num_elements() == 0 {
        B::float_zeros(tensor.shape(), &B::float_device(&tensor), dtype.into())
    } else {
        B::float_cast(tensor, dtype.into())
    }
}
