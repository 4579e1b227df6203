//! What a plain kernel is, and what is done around each one.

use burn::prelude::*;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, IntDType, TensorMetadata};
use convkit_geometry::Op;
use convkit_geometry::operator::{Kind, Operand, Operator, Slots, Spec};
use convkit_geometry::plan::Summary;

use crate::empty::zeros_from;
use crate::operands::{Tensors, dtype_of, leading, primitive, tensor, wide};
use crate::tensors::cast;

/// A flat operand of f32 or f64.
pub(super) type Floats<B> = Tensor<B, 1>;
/// A flat operand of integers.
pub(super) type Indices<B> = Tensor<B, 1, Int>;

/// An operator that plain tensor operations can compute.
pub(super) trait Kernel: Operator {
    /// The name that the trace log gives to this way of computing it.
    fn name(&self) -> &'static str {
        "TensorOps"
    }

    /// Computes the outputs. It is never asked of an operator that gives zeros.
    fn compute<B: Backend>(
        &self,
        inputs: Self::Inputs<Floats<B>, Indices<B>>,
    ) -> Self::Outputs<Floats<B>, Indices<B>>;
}

/// Runs `kernel`, which is the operator that `op` holds.
pub(super) fn run_kernel<B: Backend>(
    op: &Op,
    kernel: &impl Kernel,
    inputs: Tensors<B>,
) -> Tensors<B> {
    let report = |kernel| Summary { kernel, processor: "generic" }.report(op);
    if op.gives_zeros() {
        report(Summary::ZEROS);
        return zero_outputs::<B>(op, inputs);
    }
    report(kernel.name());
    let dtype = leading(&inputs).dtype();
    let inputs = inputs.map(|_, input| input.map(flat_floats::<B>, flat_indices::<B>));
    let mut outputs = kernel.compute::<B>(Slots::from_named(inputs)).into_named();
    op.outputs().map(|name, spec| {
        let output = outputs.take(name).unwrap_or_else(|| panic!("{op} computed no {name}"));
        output.map(
            |floats| shaped_floats(floats, &spec, dtype),
            |indices| shaped_indices(indices, &spec),
        )
    })
}

fn zero_outputs<B: Backend>(op: &Op, inputs: Tensors<B>) -> Tensors<B> {
    let dtype = leading(&inputs).dtype();
    let device = B::float_device(leading(&inputs));
    let floats: Vec<_> = inputs.into_iter().filter_map(|(_, input)| input.float()).collect();
    op.outputs().map(|_, Spec { shape, kind, .. }| match kind {
        Kind::Element | Kind::Wide => {
            Operand::Float(zeros_from::<B>(&floats, shape.into(), dtype_of(kind, dtype)))
        }
        Kind::Index => Operand::Index(B::int_zeros(shape.into(), &device, IntDType::I32)),
    })
}

/// Half types are widened, so that kernels sum in f32.
fn flat_floats<B: Backend>(values: FloatTensor<B>) -> Floats<B> {
    let len = values.shape().num_elements();
    let dtype = wide(values.dtype());
    cast(tensor(B::float_reshape(values, [len].into())), dtype)
}

fn flat_indices<B: Backend>(values: IntTensor<B>) -> Indices<B> {
    let len = values.shape().num_elements();
    Tensor::from_primitive(B::int_reshape(values, [len].into()))
}

fn shaped_floats<B: Backend>(values: Floats<B>, spec: &Spec, dtype: DType) -> FloatTensor<B> {
    let values = cast(values, dtype_of(spec.kind, dtype));
    B::float_reshape(primitive(values), spec.shape.clone().into())
}

fn shaped_indices<B: Backend>(values: Indices<B>, spec: &Spec) -> IntTensor<B> {
    let mut values = values.into_primitive();
    if values.dtype() != DType::I32 {
        values = B::int_cast(values, IntDType::I32);
    }
    B::int_reshape(values, spec.shape.clone().into())
}
