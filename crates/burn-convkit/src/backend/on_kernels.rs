//! What a gradient rule runs its operators on.

use std::marker::PhantomData;

use burn::tensor::TensorMetadata;
use burn::tensor::ops::{FloatTensor, IntTensor};
use convkit_geometry::operator::Engine;
use convkit_geometry::{Op, RunsAny};

use super::extension::ConvkitBackend;
use crate::operands::{Tensors, leading, or_panic};

/// The kernels of `B`.
#[derive(Default)]
pub(super) struct OnKernels<B>(PhantomData<B>);

impl<B: ConvkitBackend> Engine for OnKernels<B> {
    type Float = FloatTensor<B>;
    type Index = IntTensor<B>;
}

impl<B: ConvkitBackend> RunsAny for OnKernels<B> {
    fn run_any(&self, op: &Op, inputs: Tensors<B>) -> Tensors<B> {
        let input = leading(&inputs);
        let device = B::float_device(input);
        let checked = B::convkit_check(op, &device, input.dtype());
        or_panic(checked.map_err(|problem| format!("{op}: {problem}")));
        B::convkit_run(op, inputs)
    }
}
