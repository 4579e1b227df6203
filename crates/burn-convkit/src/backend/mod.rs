//! The extension trait, and one file for each way of implementing it.

#[cfg(feature = "autodiff")]
pub(crate) mod autodiff;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod cpu;
#[cfg(feature = "cubecl")]
mod cubecl;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cubecl")]
mod fusion;
#[cfg(feature = "ndarray")]
mod ndarray;

use burn::tensor::DType;
use burn::tensor::backend::{AutodiffBackend, Backend};
use burn::tensor::ops::FloatTensor;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::{conv, sparse};

/// A Burn backend that runs this crate's operators.
///
/// | Backend | Feature | Runs |
/// |---|---|---|
/// | `NdArray`, `Flex` | `ndarray`, `flex` | SIMD kernels on rayon's threads |
/// | `Wgpu`, `Cuda` and other CubeCL backends, fused or not | `wgpu`, `cubecl` | GPU kernels |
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

    /// Why a convolution cannot be computed here. Asked on the caller's thread, since a lazy
    /// backend would lose a panic in the kernel.
    #[doc(hidden)]
    fn convkit_check_conv(
        _geometry: &ConvGeometry,
        _device: &Self::Device,
        _dtype: DType,
    ) -> Result<(), String> {
        Ok(())
    }

    /// One pass of a convolution on the operands that `Pass` names, plus a bias for each channel.
    #[doc(hidden)]
    fn convkit_conv(
        geometry: &ConvGeometry,
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        conv::generic::run::<Self>(geometry, pass, operands, bias)
    }

    /// As `convkit_check_conv`, for a map and tensors of up to `len` elements.
    #[doc(hidden)]
    fn convkit_check_sparse(
        _map: &Map,
        _device: &Self::Device,
        _dtype: DType,
        _len: usize,
    ) -> Result<(), String> {
        Ok(())
    }

    /// One pass of a sparse convolution between `channels`. Only the forward pass takes a bias.
    #[doc(hidden)]
    fn convkit_sparse_conv(
        map: &Map,
        channels: [usize; 2],
        pass: Pass,
        operands: [FloatTensor<Self>; 2],
        bias: Option<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        sparse::generic::conv::<Self>(map, channels, pass, operands, bias)
    }

    /// One pass of a sparse pool, on the operands that `Pool` names.
    #[doc(hidden)]
    fn convkit_sparse_pool(
        map: &Map,
        pool: Pool,
        operands: Vec<FloatTensor<Self>>,
    ) -> FloatTensor<Self> {
        sparse::generic::pool::<Self>(map, pool, operands)
    }

    /// The sum of each channel of `values`, seen as `[outer, channels, positions]`.
    #[doc(hidden)]
    fn convkit_channel_sum(values: FloatTensor<Self>, layout: [usize; 3]) -> FloatTensor<Self> {
        conv::generic::channel_sum::<Self>(values, layout)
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
