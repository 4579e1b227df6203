//! Runs one of our operators on the operands of one of Burn's methods.

use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};
use convkit_geometry::Op;
use convkit_geometry::operator::{Operator, Slots};

use super::inner::Inner;
use super::layout::dense;
use crate::operands::{Tensors, leading};

/// Borrowed, so that the inner backend can still be given them.
type Inputs<'a, B, O> = <O as Operator>::Inputs<&'a FloatTensor<B>, IntTensor<B>>;
type Outputs<B, O> = <O as Operator>::Outputs<FloatTensor<B>, IntTensor<B>>;

/// The outputs of `operator`, if the `inputs` have the shapes that it lists and one type.
pub(super) fn run<B: Inner, O: Operator + Into<Op>>(
    operator: O,
    inputs: Inputs<'_, B, O>,
) -> Option<Outputs<B, O>> {
    run_by::<B, O>(operator, inputs, B::convkit_run)
}

/// As [`run`], with another way to compute the operator.
pub(super) fn run_by<B: Inner, O: Operator + Into<Op>>(
    operator: O,
    inputs: Inputs<'_, B, O>,
    compute: impl FnOnce(&Op, Tensors<B>) -> Tensors<B>,
) -> Option<Outputs<B, O>> {
    let op = operator.into();
    let inputs = inputs.into_named();
    let dtype = leading(&inputs).dtype();
    let fits = op.inputs().iter().all(|(name, spec)| {
        let input = inputs[name].as_ref().float();
        input.is_some_and(|input| input.dtype() == dtype && input.shape()[..] == spec.shape)
    });
    let has_kernels = matches!(dtype, DType::F32 | DType::F64 | DType::F16 | DType::BF16);
    (fits && has_kernels).then(|| Slots::from_named(compute(&op, inputs.map_floats(dense))))
}
