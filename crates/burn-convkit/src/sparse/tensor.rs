//! The sparse tensor, and the operators that have no parameters.

use burn::prelude::*;
use burn::tensor::DType;
use convkit_geometry::internal;
use convkit_geometry::require_sparse;
use convkit_geometry::sparse::{Map, Sites, SparseError, Window};

use super::functions::{PoolMode, pool};
use super::kernel_map::KernelMap;
use crate::backend::ConvkitBackend;
use crate::empty;
use crate::operands::or_panic;
use crate::tensors::divide_rows;

/// A row of features for each of a set of [`Sites`]. Clones are cheap.
///
/// Every operator is differentiable in the features. Besides the errors that each one lists, any
/// fails if a tensor would be too large for the device.
#[derive(Clone, Debug)]
pub struct SparseTensor<B: Backend> {
    sites: Sites,
    features: Tensor<B, 2>,
}

impl<B: Backend> SparseTensor<B> {
    /// `features` is `[sites, channels]`.
    ///
    /// # Errors
    ///
    /// If there is not one row for each site.
    pub fn new(sites: Sites, features: Tensor<B, 2>) -> Result<Self, SparseError> {
        let [rows, _] = features.dims();
        require_sparse!(
            rows == sites.len(),
            Mismatch,
            "the features have {rows} rows, but there are {} sites",
            sites.len()
        );
        Ok(Self { sites, features })
    }

    /// The site of each row.
    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    /// `[sites, channels]`.
    pub fn features(&self) -> Tensor<B, 2> {
        self.features.clone()
    }

    /// Applies a function of rows, such as Burn's `BatchNorm`, `Linear` or an activation:
    /// `x.map_features(|rows| relu(norm.forward(rows)))`.
    ///
    /// # Panics
    ///
    /// If the function changes the number of rows.
    #[track_caller]
    pub fn map_features(self, function: impl FnOnce(Tensor<B, 2>) -> Tensor<B, 2>) -> Self {
        or_panic(Self::new(self.sites, function(self.features)))
    }

    /// The sum with a tensor on the same sites.
    ///
    /// # Errors
    ///
    /// If the sites or the channels differ.
    #[allow(clippy::should_implement_trait, reason = "it can fail")]
    pub fn add(self, other: Self) -> Result<Self, SparseError> {
        internal::require_same(&self.sites, &other.sites)?;
        let [_, own] = self.features.dims();
        let [_, others] = other.features.dims();
        require_sparse!(own == others, Mismatch, "cannot add {others} channels to {own}");
        Ok(self.map_features(|features| features + other.features))
    }

    /// The channels of this tensor, then those of another on the same sites.
    ///
    /// # Errors
    ///
    /// If the sites differ.
    pub fn cat(self, other: Self) -> Result<Self, SparseError> {
        internal::require_same(&self.sites, &other.sites)?;
        Ok(self.map_features(|features| empty::cat(vec![features, other.features], 1)))
    }

    /// The result of `operator` on the features, on the output sites of `map`.
    pub(crate) fn through(
        &self,
        map: KernelMap,
        operator: impl FnOnce(Tensor<B, 2>, &KernelMap) -> Result<Tensor<B, 2>, SparseError>,
    ) -> Result<Self, SparseError> {
        Self::new(
            map.output_sites().expect("a map between site sets").clone(),
            operator(self.features(), &map)?,
        )
    }
}

impl<B: ConvkitBackend> SparseTensor<B> {
    /// Pools onto the sites that `window` gives.
    ///
    /// # Errors
    ///
    /// As [`KernelMap::pool`].
    pub fn pool(&self, window: &Window, mode: PoolMode) -> Result<Self, SparseError> {
        self.pooled(KernelMap::pool(&self.sites, window, None)?, mode)
    }

    /// Pools onto `target`.
    ///
    /// # Errors
    ///
    /// As [`KernelMap::pool`].
    pub fn pool_onto(
        &self,
        window: &Window,
        mode: PoolMode,
        target: &Sites,
    ) -> Result<Self, SparseError> {
        self.pooled(KernelMap::pool(&self.sites, window, Some(target))?, mode)
    }

    /// Gives each site of the finer `target` the sum of the rows whose window holds it. Where the
    /// kernel equals the stride, that copies each row to its children.
    ///
    /// # Errors
    ///
    /// As [`KernelMap::unpool`].
    pub fn unpool(&self, window: &Window, target: &Sites) -> Result<Self, SparseError> {
        self.pooled(KernelMap::unpool(&self.sites, window, Some(target))?, PoolMode::Sum)
    }

    fn pooled(&self, map: KernelMap, mode: PoolMode) -> Result<Self, SparseError> {
        self.through(map, |features, map| pool(features, &map.map, mode))
    }

    /// Pools each batch item into one row: `[batch, channels]`. An empty item gives 0.
    pub fn global_pool(&self, mode: PoolMode) -> Result<Tensor<B, 2>, SparseError> {
        let step = if mode == PoolMode::Average { PoolMode::Sum } else { mode };
        in_f32(self.features(), |features| {
            let pooled = internal::levels_to_items(&self.sites)
                .iter()
                .try_fold(features, |rows, level| pool(rows, level, step))?;
            Ok(if step == mode || self.sites.is_empty() {
                pooled
            } else {
                divide_rows(pooled, internal::item_sizes(&self.sites).into_iter())
            })
        })
    }

    /// Gives every site its batch item's row of `global`, `[batch, channels]`. Combine the result
    /// with [`Self::add`], [`Self::cat`] or [`Self::map_features`].
    ///
    /// # Errors
    ///
    /// If there is not one row for each batch item.
    pub fn broadcast(sites: &Sites, global: Tensor<B, 2>) -> Result<Self, SparseError> {
        let [rows, _] = global.dims();
        require_sparse!(
            rows == sites.batch_size(),
            Mismatch,
            "the global feature has {rows} rows, but the batch size is {}",
            sites.batch_size()
        );
        let mut levels = internal::levels_to_items(sites).iter().rev().map(Map::reversed);
        Self::new(
            sites.clone(),
            in_f32(global, |global| {
                levels.try_fold(global, |rows, level| pool(rows, &level, PoolMode::Sum))
            })?,
        )
    }

    /// The rows that `keep` marks, in their order.
    ///
    /// # Errors
    ///
    /// If there is not one mark for each row.
    pub fn prune(&self, keep: &[bool]) -> Result<Self, SparseError> {
        let (sites, map) = internal::pruned(&self.sites, keep)?;
        Self::new(sites, pool(self.features(), &map, PoolMode::Sum)?)
    }
}

/// Runs `steps` in f32 if `values` has a half type, so that nothing is rounded between them.
fn in_f32<B: Backend>(
    values: Tensor<B, 2>,
    steps: impl FnOnce(Tensor<B, 2>) -> Result<Tensor<B, 2>, SparseError>,
) -> Result<Tensor<B, 2>, SparseError> {
    match values.dtype() {
        half @ (DType::F16 | DType::BF16) => {
            steps(values.cast(DType::F32)).map(|result| result.cast(half))
        }
        _ => steps(values),
    }
}
