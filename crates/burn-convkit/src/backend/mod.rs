//! The extension trait, and one file for each way of implementing it.

#[cfg(feature = "autodiff")]
mod autodiff;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod cpu;
#[cfg(feature = "cubecl")]
mod cubecl;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cubecl")]
mod fusion;
#[cfg(feature = "cubecl")]
mod matrix_units;
#[cfg(feature = "ndarray")]
mod ndarray;

use burn::tensor::DType;
use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::FloatTensor;
use convkit_geometry::Op;
use convkit_geometry::conv::ConvGeometry;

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
/// trait's methods are internal.
#[diagnostic::on_unimplemented(
    note = "enable this backend's feature of burn-convkit, and check that the project uses Burn 0.21",
    note = "in generic code, bound the backend by `ConvkitBackend` instead of `Backend`"
)]
pub trait ConvkitBackend: Backend {
    /// `geometry` with the algorithm that `Algorithm::Auto` stands for.
    #[doc(hidden)]
    fn convkit_fastest(geometry: &ConvGeometry) -> ConvGeometry {
        *geometry
    }

    /// Why `op` cannot be computed here. Asked on the caller's thread, since a lazy backend would
    /// lose a panic in the kernel.
    #[doc(hidden)]
    fn convkit_check(_op: &Op, _device: &Self::Device, _dtype: DType) -> Result<(), String> {
        Ok(())
    }

    /// The results of `op`.
    #[doc(hidden)]
    fn convkit_run(op: &Op, operands: Vec<FloatTensor<Self>>) -> Vec<FloatTensor<Self>> {
        crate::generic::run::<Self>(op, operands)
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

#[cfg(feature = "dispatch")]
impl ConvkitBackend for burn::Dispatch {}

#[cfg(feature = "router")]
impl<R: burn::backend::router::RunnerChannel> ConvkitBackend
    for burn::backend::router::BackendRouter<R>
{
}

#[cfg(feature = "tch")]
impl<E: burn::backend::libtorch::TchElement> ConvkitBackend for burn::backend::LibTorch<E> {}
