//! The extension trait. Users never name a backend, so it is private.

use burn::backend::Backend;
use burn::tensor::DType;
use convkit_geometry::Op;
use convkit_geometry::plan::Choices;

use super::memo::Memo;
use crate::operands::Tensors;

/// A backend that has kernels for this crate's operators.
pub(super) trait ConvkitBackend: Backend {
    /// What the backend decides from shapes alone, such as the meaning of `Algorithm::Auto`.
    const CONVKIT_CHOICES: Choices;

    /// Fails with the reason if `op` cannot run on this device in this type.
    ///
    /// It is asked on the caller's thread, since a lazy backend would lose a panic in the kernel.
    fn convkit_check(_op: &Op, _device: &Self::Device, _dtype: DType) -> Result<(), String> {
        Ok(())
    }

    /// Copies what `op` will read of its kernel map to the device. It may fail as [`Self::convkit_check`].
    fn convkit_upload_maps(_op: &Op, _device: &Self::Device, _dtype: DType) -> Result<(), String> {
        Ok(())
    }

    /// The outputs of `op`, with the names, shapes and kinds that `op.outputs()` gives.
    fn convkit_run(op: &Op, inputs: Tensors<Self>) -> Tensors<Self>;

    /// As [`Self::convkit_run`], for a layer that may keep something in `memo` for its next call.
    fn convkit_run_with_memo(op: &Op, inputs: Tensors<Self>, _memo: &Memo) -> Tensors<Self> {
        Self::convkit_run(op, inputs)
    }
}
