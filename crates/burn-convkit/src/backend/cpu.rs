//! The CPU kernels, for any backend that can lend its tensors as slices.

use std::borrow::Cow;
use std::time::Instant;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Element, TensorData, TensorMetadata, bf16, f16};
use bytemuck::Pod;
use convkit_cpu::{narrowed, widened};
use convkit_geometry::Op;
use convkit_geometry::operator::Operands;

use super::memo::Memo;
use super::packed;
use crate::operands::{Tensors, dtype_of, leading};

/// The target under which the time of each call is logged.
const TIMES: &str = "burn_convkit::times";

/// A tensor that lives in host memory.
pub(super) trait HostTensor {
    /// The values in row-major order, copied only if they are not stored that way. They must be `T`s.
    fn values<T: Element + Pod>(&self) -> Cow<'_, [T]>;

    /// Where the values start, if they are stored in row-major order.
    fn address(&self) -> Option<usize>;

    /// Takes over `data` without a copy.
    fn adopt(data: TensorData) -> Self;
}

/// The outputs of `op`. Half types are computed in f32.
pub(super) fn run<B: Backend>(op: &Op, inputs: Tensors<B>, memo: Option<&Memo>) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let start = log::log_enabled!(target: TIMES, log::Level::Trace).then(Instant::now);
    let outputs = match (op, memo, leading(&inputs).dtype()) {
        (Op::Conv(conv), Some(memo), DType::F64) => packed::run::<B, f64>(conv, inputs, memo),
        (Op::Conv(conv), Some(memo), _) => packed::run::<B, f32>(conv, inputs, memo),
        (_, _, DType::F64) => run_by::<B, f64>(op, inputs, |values| convkit_cpu::run(op, values)),
        _ => run_by::<B, f32>(op, inputs, |values| convkit_cpu::run(op, values)),
    };
    if let Some(start) = start {
        log::trace!(target: TIMES, "{} took {} ns", op.name(), start.elapsed().as_nanos());
    }
    outputs
}

/// Has `kernel` compute in `T`, to which it converts any float operand of another type.
pub(super) fn run_by<B: Backend, T: Element + Pod>(
    op: &Op,
    inputs: Tensors<B>,
    kernel: impl FnOnce(Operands<&[T], &[i32]>) -> Operands<Vec<T>, Vec<i32>>,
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
    kernel(slices).map(|name, output| {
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

/// Not every backend can cast an empty tensor, and none converts half types on several threads.
pub(super) fn cast<B: Backend>(tensor: FloatTensor<B>, dtype: DType) -> FloatTensor<B>
where
    FloatTensor<B>: HostTensor,
{
    if tensor.dtype() == dtype {
        return tensor;
    }
    let shape = tensor.shape();
    match (tensor.dtype(), dtype) {
        _ if shape.num_elements() == 0 => {
            B::float_zeros(shape, &B::float_device(&tensor), dtype.into())
        }
        (DType::F16, DType::F32) => adopt(widened(&tensor.values::<f16>()), &shape),
        (DType::BF16, DType::F32) => adopt(widened(&tensor.values::<bf16>()), &shape),
        (DType::F32, DType::F16) => adopt(narrowed::<f16>(&tensor.values()), &shape),
        (DType::F32, DType::BF16) => adopt(narrowed::<bf16>(&tensor.values()), &shape),
        _ => B::float_cast(tensor, dtype.into()),
    }
}
