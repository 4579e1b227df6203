//! The sparse pooling layer.

use burn::prelude::*;
use convkit_geometry::internal;
use convkit_geometry::sparse::{Sites, SparseError, Window};

use super::config::config;
use super::sparse_window::window_methods;
use crate::backend::ConvkitBackend;
use crate::operands::or_panic;
use crate::sparse::functions::PoolMode;
use crate::sparse::kernel_map::KernelMap;
use crate::sparse::prepare::prepare_pool;
use crate::sparse::tensor::SparseTensor;

config! {
    /// Builds a [`SparsePool`]. [`Window`] explains its geometry.
    SparsePoolConfig,
    required {
        /// How the inputs of a window are combined.
        mode: PoolMode,
        /// Taps along each of 1 to 4 axes.
        kernel_size: Vec<usize> as impl Into<Vec<usize>>,
    }
    optional {
        /// How much coarser one side's grid is than the other's. Default, or empty: 1.
        stride: Vec<usize> = Vec::new() => with_stride(impl Into<Vec<usize>>),
        /// The step between neighbouring taps. Default, or empty: 1.
        dilation: Vec<usize> = Vec::new() => with_dilation(impl Into<Vec<usize>>),
        /// Zeros before and after each axis. Giving any selects spconv's rule: see
        /// [`Self::with_rule`]. Default, or empty: MinkowskiEngine's rule.
        padding: Vec<(usize, usize)> = Vec::new() => with_padding(impl Into<Vec<(usize, usize)>>),
    }
}

/// A sparse pool.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::SparsePoolConfig;
/// use burn_convkit::sparse::{Grid, PoolMode, Sites, SparseTensor};
///
/// let sites = Sites::new(&[0, 0, 0, 1, 0, 7], Grid::new(1))?;
/// let fine = SparseTensor::<Flex>::new(sites, Tensor::ones([3, 4], &Default::default()))?;
/// let pool = SparsePoolConfig::new(PoolMode::Max, [2]).with_stride([2]).init();
/// let coarse = pool.forward(&fine)?;
/// assert_eq!(coarse.sites().coordinates(), [0, 0, 0, 6]);
/// assert_eq!(pool.unpool(&coarse, fine.sites())?.features().dims(), [3, 4]);
/// # Ok::<(), burn_convkit::sparse::SparseError>(())
/// ```
#[derive(Module, Clone, Debug)]
pub struct SparsePool {
    mode: PoolMode,
    window: Window,
}

impl SparsePoolConfig {
    window_methods!();

    /// The layer.
    ///
    /// # Panics
    ///
    /// If a size is 0 or past its limit, or the options have different numbers of axes.
    #[track_caller]
    pub fn init(&self) -> SparsePool {
        let window = self.window();
        or_panic(internal::tap_count(&window));
        SparsePool { mode: self.mode, window }
    }
}

impl SparsePool {
    /// Applies [`SparseTensor::pool`].
    pub fn forward<B: ConvkitBackend>(
        &self,
        input: &SparseTensor<B>,
    ) -> Result<SparseTensor<B>, SparseError> {
        input.pool(&self.window, self.mode)
    }

    /// Applies [`SparseTensor::pool_onto`].
    pub fn forward_onto<B: ConvkitBackend>(
        &self,
        input: &SparseTensor<B>,
        target: &Sites,
    ) -> Result<SparseTensor<B>, SparseError> {
        input.pool_onto(&self.window, self.mode, target)
    }

    /// Applies [`SparseTensor::unpool`] with this layer's window.
    pub fn unpool<B: ConvkitBackend>(
        &self,
        input: &SparseTensor<B>,
        target: &Sites,
    ) -> Result<SparseTensor<B>, SparseError> {
        input.unpool(&self.window, target)
    }

    /// As [`SparseConv::prepare`](super::SparseConv::prepare): for [`Self::forward`], or for
    /// [`Self::forward_onto`] with a `target`.
    pub fn prepare<B: ConvkitBackend>(
        &self,
        sites: &Sites,
        target: Option<&Sites>,
        device: &B::Device,
    ) -> Result<Sites, SparseError> {
        prepare_pool::<B>(KernelMap::pool(sites, &self.window, target)?, self.mode, device)
    }

    /// The same for [`Self::unpool`].
    pub fn prepare_unpool<B: ConvkitBackend>(
        &self,
        sites: &Sites,
        target: &Sites,
        device: &B::Device,
    ) -> Result<Sites, SparseError> {
        prepare_pool::<B>(
            KernelMap::unpool(sites, &self.window, Some(target))?,
            PoolMode::Sum,
            device,
        )
    }
}
