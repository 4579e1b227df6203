//! Lends tensors in host memory to the CPU kernels, and makes tensors of their results.

use std::borrow::Cow;

use burn::tensor::backend::Backend;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, Element, TensorData, TensorMetadata, bf16, f16};
use bytemuck::{Pod, cast_slice, cast_vec};
use convkit_cpu::{Context, HalfType, Storage, Stored, Values, reads_half_types};
use convkit_geometry::Op;
use convkit_geometry::operator::{Operand, Operands};

use crate::operands::{Tensors, dtype_of, leading};

/// A tensor that lives in host memory.
pub trait HostTensor {
    /// The values in row-major order, copied only if they are not stored that way. They must be `T`s.
    fn values<T: Element + Pod>(&self) -> Cow<'_, [T]>;

    /// Where the values start, if they are stored in row-major order.
    fn address(&self) -> Option<usize>;

    /// Takes over `data` without a copy.
    fn adopt(data: TensorData) -> Self;
}

/// The current context, for the type of these `inputs`.
pub(crate) fn context_for<B: Backend>(inputs: &Tensors<B>) -> Context {
    Context { has_half_types: is_half(leading(inputs).dtype()), ..Context::current() }
}

fn is_half(dtype: DType) -> bool {
    matches!(dtype, DType::F16 | DType::BF16)
}

/// Plans, packs and runs `op`, and keeps nothing.
pub(super) fn run_once<B: Backend, T: convkit_cpu::Element + Element>(
    op: &Op,
    inputs: Tensors<B>,
) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let plan = T::plan(op, &context_for::<B>(&inputs));
    run_by::<B, T>(op, inputs, |values| plan.pack(values.clone()).run_stored(values))
}

/// Has `kernel` compute in `T`. A float operand that it cannot read or write is converted as a whole.
pub(crate) fn run_by<B: Backend, T: Element + Pod>(
    op: &Op,
    inputs: Tensors<B>,
    kernel: impl FnOnce(Operands<Values<T>, &[i32]>) -> Operands<Stored<T>, Vec<i32>>,
) -> Tensors<B>
where
    FloatTensor<B>: HostTensor,
    IntTensor<B>: HostTensor,
{
    let dtype = leading(&inputs).dtype();
    let is_read_as_it_is = |(name, input): (_, &Operand<FloatTensor<B>, _>)| {
        !reads_half_types(op, name)
            || input.as_ref().float().is_some_and(|floats| floats.dtype() == dtype)
    };
    // Autodiff may hand over a gradient of a wider type, which must not be rounded.
    let stays_half = is_half(dtype) && inputs.iter().all(is_read_as_it_is);
    let inputs = inputs.map(|name, input| {
        let readable = if stays_half && reads_half_types(op, name) { dtype } else { T::dtype() };
        input.map(|floats| cast::<B>(floats, readable), |indices| indices)
    });
    let values = inputs
        .as_ref()
        .map(|_, input| input.as_ref().map(lend_floats::<T, _>, |indices| indices.values::<i32>()));
    let slices = values.as_ref().map(|_, input| {
        input
            .as_ref()
            .map(|floats| floats.as_ref().map(AsRef::as_ref, AsRef::as_ref), AsRef::as_ref)
    });

    let mut specs = op.outputs();
    kernel(slices).map(|name, output| {
        let spec = specs.take(name).expect("an output that the operator lists");
        let floats =
            |floats| cast::<B>(adopt_floats(floats, &spec.shape), dtype_of(spec.kind, dtype));
        output.map(floats, |indices| adopt(indices, &spec.shape))
    })
}

/// The values of a tensor of `T`s, or the bits of one in a half type.
fn lend_floats<T: Element + Pod, Host: HostTensor + TensorMetadata>(
    tensor: &Host,
) -> Storage<Cow<'_, [T]>, Cow<'_, [u16]>> {
    match tensor.dtype() {
        DType::F16 => Storage::Half(HalfType::F16, bits(tensor.values::<f16>())),
        DType::BF16 => Storage::Half(HalfType::Bf16, bits(tensor.values::<bf16>())),
        _ => Storage::Full(tensor.values()),
    }
}

fn bits<H: Pod>(values: Cow<'_, [H]>) -> Cow<'_, [u16]> {
    match values {
        Cow::Borrowed(values) => Cow::Borrowed(cast_slice(values)),
        Cow::Owned(values) => Cow::Owned(cast_vec(values)),
    }
}

pub(crate) fn adopt_floats<T: Element, Host: HostTensor>(
    floats: Stored<T>,
    shape: &[usize],
) -> Host {
    match floats {
        Stored::Full(values) => adopt(values, shape),
        Stored::Half(HalfType::F16, bits) => adopt(cast_vec::<_, f16>(bits), shape),
        Stored::Half(HalfType::Bf16, bits) => adopt(cast_vec::<_, bf16>(bits), shape),
    }
}

fn adopt<T: Element, Host: HostTensor>(values: Vec<T>, shape: &[usize]) -> Host {
    Host::adopt(TensorData::new(values, shape))
}

/// Not every backend can cast an empty tensor, and none converts half types on several threads.
pub(crate) fn cast<B: Backend>(tensor: FloatTensor<B>, dtype: DType) -> FloatTensor<B>
where
    FloatTensor<B>: HostTensor,
{
    if tensor.dtype() == dtype {
        return tensor;
    }
    let shape = tensor.shape();
    let narrowed = |half: HalfType| {
        adopt_floats(Stored::<f32>::Half(half, half.narrowed(&tensor.values())), &shape)
    };
    match (tensor.dtype(), dtype) {
        _ if shape.num_elements() == 0 => {
            B::float_zeros(shape, &B::float_device(&tensor), dtype.into())
        }
        (DType::F16, DType::F32) => {
            adopt(HalfType::F16.widened(&bits(tensor.values::<f16>())), &shape)
        }
        (DType::BF16, DType::F32) => {
            adopt(HalfType::Bf16.widened(&bits(tensor.values::<bf16>())), &shape)
        }
        (DType::F32, DType::F16) => narrowed(HalfType::F16),
        (DType::F32, DType::BF16) => narrowed(HalfType::Bf16),
        _ => B::float_cast(tensor, dtype.into()),
    }
}
