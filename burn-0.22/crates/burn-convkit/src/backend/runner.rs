//! Who runs an operator: the kernels of the backend that a device names, or the generic path.

use std::sync::Once;

#[cfg(feature = "cubecl")]
use burn::backend::Cube;
use burn::backend::{Backend, DispatchDevice, Flex, TensorMetadata};
use burn::prelude::*;
use burn::tensor::DType;
use convkit_geometry::operator::Engine;
use convkit_geometry::plan::Choices;
use convkit_geometry::{Op, RunsAny};

use super::extension::ConvkitBackend;
use super::memo::Memo;
use super::routing;
use crate::compat::{FloatTensor, IntTensor, float_device};
use crate::operands::{Tensors, leading, or_panic};
use crate::plain;

pub(crate) struct Runner {
    wants_kernels: bool,
}

impl Runner {
    /// The kernels of each backend that has any.
    pub(crate) fn kernels() -> Self {
        Self { wants_kernels: true }
    }

    /// Plain tensor operations.
    pub(crate) fn generic() -> Self {
        Self { wants_kernels: false }
    }

    /// Those for a call on this input.
    pub(crate) fn choices<const D: usize>(&self, input: &Tensor<D>) -> Choices {
        self.choices_on(&input.device())
    }

    pub(crate) fn choices_on(&self, device: &Device) -> Choices {
        self.kernels_on(device).map_or(Choices::DIRECT, |kernels| kernels.choices())
    }

    /// Copies what `op` will read of its kernel map to the device.
    pub(crate) fn upload_maps(&self, op: &Op, device: &Device, dtype: DType) -> Result<(), String> {
        self.kernels_on(device).map_or(Ok(()), |kernels| kernels.upload_maps(op, dtype))
    }

    /// Fails if the device cannot hold a tensor, or cannot compute in its type.
    pub(crate) fn try_run(
        &self,
        op: &Op,
        inputs: Tensors,
        memo: Option<&Memo>,
    ) -> Result<Tensors, String> {
        let input = leading(&inputs);
        let Some(kernels) = self.kernels_on(&float_device(input)) else {
            return Ok(plain::run(op, inputs));
        };
        kernels.check(op, input.dtype())?;
        Ok(routing::run(op, inputs, memo))
    }

    fn kernels_on(&self, device: &Device) -> Option<Box<dyn Kernels>> {
        if !self.wants_kernels {
            return None;
        }
        // Any crate of the program can add a backend to Burn, and so a variant to this enum.
        match device.clone().without_autodiff().as_dispatch() {
            DispatchDevice::Flex(device) => Some(Box::new(On::<Flex>(*device))),
            #[cfg(feature = "cubecl")]
            DispatchDevice::Cube(device) => Some(Box::new(On::<Cube>(device.clone()))),
            other => {
                warn_of_generic_path(other);
                None
            }
        }
    }
}

/// Not through `log`, which is silent in a program that has no logger.
fn warn_of_generic_path(device: &DispatchDevice) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        eprintln!(
            "warning: burn-convkit has no kernels for {device:?}, and takes its much slower generic \
             path; for a GPU, enable its feature of burn-convkit-22 too"
        );
    });
}

/// What is asked of a backend's kernels without a tensor, by which Burn could route the question.
trait Kernels {
    fn choices(&self) -> Choices;
    fn check(&self, op: &Op, dtype: DType) -> Result<(), String>;
    fn upload_maps(&self, op: &Op, dtype: DType) -> Result<(), String>;
}

/// The kernels of `B`, on one of its devices.
struct On<B: Backend>(B::Device);

impl<B: ConvkitBackend> Kernels for On<B> {
    fn choices(&self) -> Choices {
        B::CONVKIT_CHOICES
    }

    fn check(&self, op: &Op, dtype: DType) -> Result<(), String> {
        B::convkit_check(op, &self.0, dtype)
    }

    fn upload_maps(&self, op: &Op, dtype: DType) -> Result<(), String> {
        B::convkit_upload_maps(op, &self.0, dtype)
    }
}

impl Engine for Runner {
    type Float = FloatTensor;
    type Index = IntTensor;
}

/// The `_backward` functions run gradient rules on this.
impl RunsAny for Runner {
    fn run_any(&self, op: &Op, inputs: Tensors) -> Tensors {
        or_panic(self.try_run(op, inputs, None).map_err(|problem| format!("{op}: {problem}")))
    }
}
