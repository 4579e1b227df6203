//! Who runs an operator: a backend's own kernels, or the generic path.

use burn::prelude::*;
use burn::tensor::ops::{FloatTensor, IntTensor};
use burn::tensor::{DType, TensorMetadata};
use convkit_geometry::operator::Engine;
use convkit_geometry::plan::Choices;
use convkit_geometry::{Op, RunsAny};

use super::extension::ConvkitBackend;
use super::memo::Memo;
use crate::operands::{Tensors, leading, or_panic};
use crate::plain;

/// The items of [`ConvkitBackend`] as a value, so that code for any `Backend` can be handed them.
pub(crate) struct Runner<B: Backend> {
    choices: Choices,
    check: fn(&Op, &B::Device, DType) -> Result<(), String>,
    upload_maps: fn(&Op, &B::Device, DType) -> Result<(), String>,
    run: fn(&Op, Tensors<B>) -> Tensors<B>,
    run_with_memo: fn(&Op, Tensors<B>, &Memo) -> Tensors<B>,
}

impl<B: ConvkitBackend> Runner<B> {
    /// The backend's own kernels.
    pub(crate) fn kernels() -> Self {
        Self {
            choices: B::CONVKIT_CHOICES,
            check: B::convkit_check,
            upload_maps: B::convkit_upload_maps,
            run: B::convkit_run,
            run_with_memo: B::convkit_run_with_memo,
        }
    }
}

impl<B: Backend> Runner<B> {
    /// Plain tensor operations.
    pub(crate) fn generic() -> Self {
        Self {
            choices: Choices::DIRECT,
            check: |_, _, _| Ok(()),
            upload_maps: |_, _, _| Ok(()),
            run: plain::run::<B>,
            run_with_memo: |op, inputs, _| plain::run::<B>(op, inputs),
        }
    }

    /// Those for a call on this input. From Burn 0.22 on, its device picks the backend.
    pub(crate) fn choices<const D: usize>(&self, _input: &Tensor<B, D>) -> Choices {
        self.choices
    }

    /// Copies what `op` will read of its kernel map to the device.
    pub(crate) fn upload_maps(
        &self,
        op: &Op,
        device: &B::Device,
        dtype: DType,
    ) -> Result<(), String> {
        (self.upload_maps)(op, device, dtype)
    }

    /// Fails if the device cannot hold a tensor, or cannot compute in its type.
    pub(crate) fn try_run(
        &self,
        op: &Op,
        inputs: Tensors<B>,
        memo: Option<&Memo>,
    ) -> Result<Tensors<B>, String> {
        let input = leading(&inputs);
        (self.check)(op, &B::float_device(input), input.dtype())?;
        Ok(match memo {
            Some(memo) => (self.run_with_memo)(op, inputs, memo),
            None => (self.run)(op, inputs),
        })
    }
}

impl<B: Backend> Engine for Runner<B> {
    type Float = FloatTensor<B>;
    type Index = IntTensor<B>;
}

/// The `_backward` functions run gradient rules on this.
impl<B: Backend> RunsAny for Runner<B> {
    fn run_any(&self, op: &Op, inputs: Tensors<B>) -> Tensors<B> {
        or_panic(self.try_run(op, inputs, None).map_err(|problem| format!("{op}: {problem}")))
    }
}
