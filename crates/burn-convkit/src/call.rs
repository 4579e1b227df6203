//! A caller's tensors, checked, and the two ways of running an operation on them.

use burn::prelude::*;
use burn::tensor::TensorMetadata;
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Op;

use crate::ConvkitBackend;
use crate::operands::{or_panic, require_alike};

/// An operation with one result, and its operands.
pub(crate) struct Call<B: Backend> {
    /// The name that errors carry.
    pub operator: &'static str,
    pub op: Op,
    pub operands: Vec<FloatTensor<B>>,
}

impl<B: Backend> Call<B> {
    /// Panics unless each of the named `others` that is present is like `input`.
    #[track_caller]
    pub(crate) fn new<const N: usize>(
        operator: &'static str,
        op: Op,
        input: FloatTensor<B>,
        others: [(&str, Option<FloatTensor<B>>); N],
    ) -> Self {
        let mut operands = vec![input];
        for (name, other) in others {
            if let Some(other) = other {
                require_alike::<B>(operator, &operands[0], name, &other);
                operands.push(other);
            }
        }
        Self { operator, op, operands }
    }

    pub(crate) fn generic(self) -> FloatTensor<B> {
        crate::generic::run::<B>(&self.op, self.operands).remove(0)
    }
}

impl<B: ConvkitBackend> Call<B> {
    /// On the backend's kernels. Fails if the device cannot hold a tensor or compute in its type.
    pub(crate) fn try_run(self) -> Result<FloatTensor<B>, String> {
        let input = &self.operands[0];
        B::convkit_check(&self.op, &B::float_device(input), input.dtype())
            .map_err(|problem| format!("{}: {problem}", self.operator))?;
        Ok(B::convkit_run(&self.op, self.operands).remove(0))
    }

    #[track_caller]
    pub(crate) fn run(self) -> FloatTensor<B> {
        or_panic(self.try_run())
    }
}
