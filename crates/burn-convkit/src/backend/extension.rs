//! The extension trait.

use burn::tensor::DType;
use burn::tensor::backend::{AutodiffBackend, Backend};
use convkit_geometry::Op;
use convkit_geometry::plan::Choices;

use super::memo::Memo;
use crate::operands::Tensors;
use crate::plain;

/// A Burn backend that runs this crate's operators.
///
/// | Backend | Feature | Runs |
/// |---|---|---|
/// | `NdArray`, `Flex` | `ndarray`, `flex` | SIMD kernels on rayon's threads |
/// | `Wgpu`, `Cuda` and other CubeCL backends, fused or not | `wgpu`, `cuda`, `cubecl` | GPU kernels |
/// | `Autodiff<B, C>` | `autodiff` | `B`'s kernels, forward and backward |
/// | `LibTorch`, `Router`, `Dispatch` | `tch`, `router`, `dispatch` | The [`generic`](crate::generic) path |
///
/// For a backend of your own, `impl ConvkitBackend for Mine {}` selects the generic path. The
/// trait's items are internal.
#[diagnostic::on_unimplemented(
    note = "enable this backend's feature of burn-convkit, and check that the project uses Burn 0.21",
    note = "in generic code, bound the backend by `ConvkitBackend` instead of `Backend`"
)]
pub trait ConvkitBackend: Backend {
    /// What the backend decides from shapes alone, such as the meaning of `Algorithm::Auto`.
    #[doc(hidden)]
    const CONVKIT_CHOICES: Choices = Choices::DIRECT;

    /// Fails with the reason if `op` cannot run on this device in this type.
    ///
    /// It is asked on the caller's thread, since a lazy backend would lose a panic in the kernel.
    #[doc(hidden)]
    fn convkit_check(_op: &Op, _device: &Self::Device, _dtype: DType) -> Result<(), String> {
        Ok(())
    }

    /// Copies what `op` will read of its kernel map to the device. It may fail as [`Self::convkit_check`].
    #[doc(hidden)]
    fn convkit_upload_maps(_op: &Op, _device: &Self::Device, _dtype: DType) -> Result<(), String> {
        Ok(())
    }

    /// The outputs of `op`, with the names, shapes and kinds that `op.outputs()` gives.
    #[doc(hidden)]
    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self> {
        plain::run::<Self>(op, inputs)
    }

    /// As [`Self::convkit_run`], for a layer that may keep something in `memo` for its next call.
    #[doc(hidden)]
    fn convkit_run_with_memo(op: &Op, inputs: Tensors<Self>, _memo: &Memo) -> Tensors<Self> {
        Self::convkit_run(op, inputs)
    }
}

/// The bound for generic training code: the model runs with gradients, and without after `valid()`.
pub trait ConvkitAutodiffBackend:
    ConvkitBackend + AutodiffBackend<InnerBackend: ConvkitBackend>
{
}

impl<B: ConvkitBackend + AutodiffBackend<InnerBackend: ConvkitBackend>> ConvkitAutodiffBackend
    for B
{
}
