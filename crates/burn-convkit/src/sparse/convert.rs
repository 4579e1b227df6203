//! Between sparse tensors and points, coordinate tensors, batches and dense tensors.

use burn::prelude::*;
use convkit_geometry::internal;
use convkit_geometry::require_sparse;
use convkit_geometry::sparse::{
    Grid, MAX_ROWS, Map, Sites, SparseError, SparseErrorKind, Voxels, sparse_error,
};

use super::functions::{PoolMode, pool};
use super::tensor::SparseTensor;
use crate::backend::ConvkitBackend;
use crate::empty::{cat, zeros_in_place_of};
use crate::tensors::reshape;

/// How the points of one voxel become one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Merge {
    /// The first point's features.
    First,
    /// Their mean.
    Mean,
    /// Their sum.
    Sum,
    /// The largest in each channel.
    Max,
}

impl<B: Backend> SparseTensor<B> {
    /// From `coordinates`, `[sites, 1 + axes]` with the batch index first, which are read back from
    /// their device. [`Sites::new`] takes them from the host, and on any [`Grid`].
    ///
    /// # Errors
    ///
    /// As [`Sites::new`] and [`Self::new`].
    pub fn from_coordinates(
        coordinates: Tensor<B, 2, Int>,
        features: Tensor<B, 2>,
    ) -> Result<Self, SparseError> {
        let [rows, width] = coordinates.dims();
        let coordinates: Vec<i64> =
            if rows * width == 0 { Vec::new() } else { coordinates.into_data().iter().collect() };
        Self::new(Sites::new(&coordinates, Grid::new(width.saturating_sub(1)))?, features)
    }

    /// Joins `parts` into one batch. Batch items and rows keep their order, part after part.
    ///
    /// # Errors
    ///
    /// If there are none, or their grids or channels differ.
    pub fn batch(parts: &[Self]) -> Result<Self, SparseError> {
        let first = parts.first().ok_or_else(|| {
            let text = "there are no tensors to batch".into();
            sparse_error(SparseErrorKind::InvalidOption, None, text)
        })?;
        let layout = |part: &Self| {
            (part.sites().grid().clone().with_batch_size(0), part.features().dims()[1])
        };
        let mut coordinates = Vec::new();
        let mut items = 0;
        for (index, part) in parts.iter().enumerate() {
            require_sparse!(
                layout(part) == layout(first),
                Mismatch,
                "tensor {index} has the grid and channels {:?}, but tensor 0 has {:?}",
                layout(part),
                layout(first)
            );
            for site in (0..part.sites().len()).map(|row| part.sites().site(row)) {
                coordinates.push(i64::from(site[0]) + items as i64);
                coordinates.extend(site[1..].iter().map(|&value| i64::from(value)));
            }
            items += part.sites().batch_size();
        }
        let sites = Sites::new(&coordinates, layout(first).0.with_batch_size(items))?;
        Self::new(sites, cat(parts.iter().map(Self::features).collect(), 0))
    }
}

impl<B: ConvkitBackend> SparseTensor<B> {
    /// From `features`, `[points, channels]`, of the points that `voxels` was made from.
    ///
    /// # Errors
    ///
    /// If there is not one row for each point.
    pub fn from_points(
        voxels: &Voxels,
        features: Tensor<B, 2>,
        merge: Merge,
    ) -> Result<Self, SparseError> {
        let map = internal::points_to_sites(voxels);
        let features = match merge {
            Merge::First => {
                let firsts = voxels.first_points().map(|point| point as u32).collect();
                pool(features, &Map::selecting(map.input_rows(), firsts), PoolMode::Sum)
            }
            Merge::Mean => pool(features, map, PoolMode::Average),
            Merge::Sum => pool(features, map, PoolMode::Sum),
            Merge::Max => pool(features, map, PoolMode::Max),
        };
        Self::new(voxels.sites().clone(), features?)
    }

    /// Each point's row: `[points, channels]`.
    ///
    /// # Errors
    ///
    /// If this tensor is not on the sites of `voxels`.
    pub fn to_points(&self, voxels: &Voxels) -> Result<Tensor<B, 2>, SparseError> {
        internal::require_same(self.sites(), voxels.sites())?;
        pool(self.features(), &internal::points_to_sites(voxels).reversed(), PoolMode::Sum)
    }

    /// The positions of `dense`, `[batch, channels, shape..]`, where any channel is not 0, on a grid
    /// bounded by that shape. It reads those positions back from the device.
    ///
    /// # Errors
    ///
    /// Unless there are 1 to 4 spatial axes and some channels.
    pub fn from_dense<const D: usize>(dense: Tensor<B, D>) -> Result<Self, SparseError> {
        let dims = dense.dims();
        require_sparse!(
            D > 2 && !dims[1..].contains(&0),
            InvalidOption,
            "the dense shape is {dims:?}; it must be [batch, channels, shape..]"
        );
        let batch = dims[0];
        let channels = dims[1];
        let shape = &dims[2..];
        let grid = Grid::new(D - 2).with_batch_size(batch).with_shape(shape);
        let positions = dense_rows(batch, shape)?;
        if batch == 0 {
            return Self::new(
                Sites::new::<i32>(&[], grid)?,
                zeros_in_place_of(dense, [0, channels]),
            );
        }
        let rows = reshape(
            reshape(dense, [batch, channels, positions / batch]).swap_dims(1, 2),
            [positions, channels],
        );
        let blank = rows.clone().equal_elem(0.0).all_dim(1).into_data();
        let kept: Vec<u32> = (0..)
            .zip(blank.iter::<bool>())
            .filter_map(|(row, blank)| (!blank).then_some(row))
            .collect();

        let coordinates = coordinates_of(&kept, batch, shape);
        Self::new(
            Sites::new(&coordinates, grid)?,
            pool(rows, &Map::selecting(positions, kept), PoolMode::Sum)?,
        )
    }

    /// `[batch, channels, shape..]`, with 0 where there is no site. Position 0 is the coordinate
    /// `origin`, and neighbouring positions are one tensor stride apart.
    ///
    /// # Errors
    ///
    /// If a site is not one of those positions, or `D` is not two more than the number of axes.
    pub fn to_dense<const D: usize>(
        &self,
        origin: &[i32],
        shape: &[usize],
    ) -> Result<Tensor<B, D>, SparseError> {
        let sites = self.sites();
        let [_, channels] = self.features().dims();
        let axes = sites.grid().axes();
        let batch = sites.batch_size();
        let fits = D == axes + 2 && origin.len() == axes && shape.len() == axes;
        require_sparse!(
            fits,
            Mismatch,
            "{axes} axes need rank {}, and {axes} entries in the origin {origin:?} and the shape {shape:?}",
            axes + 2
        );
        let positions = dense_rows(batch, shape)?;
        let site_rows = (0..sites.len()).map(|row| dense_row(sites, row, origin, shape));
        let map = Map::selecting(positions, site_rows.collect::<Result<_, _>>()?);
        let rows = pool(self.features(), &map.reversed(), PoolMode::Sum)?;
        let dims = [&[batch, channels], shape].concat();
        let dims = std::array::from_fn(|axis| dims[axis]);
        if positions == 0 {
            return Ok(zeros_in_place_of(rows, dims));
        }
        Ok(reshape(rows.reshape([batch, positions / batch, channels]).swap_dims(1, 2), dims))
    }
}

/// The sites of these `rows` of a dense `[batch, shape..]`, each with its batch index first.
fn coordinates_of(rows: &[u32], batch: usize, shape: &[usize]) -> Vec<i64> {
    let lens = [&[batch], shape].concat();
    let mut coordinates = vec![0; rows.len() * lens.len()];
    for (site, &row) in coordinates.chunks_mut(lens.len()).zip(rows) {
        let mut rest = row as usize;
        for (value, &len) in site.iter_mut().zip(&lens).rev() {
            *value = (rest % len) as i64;
            rest /= len;
        }
    }
    coordinates
}

/// Where the site of `row` lies in a dense `[batch, shape..]` that starts at `origin`.
fn dense_row(
    sites: &Sites,
    row: usize,
    origin: &[i32],
    shape: &[usize],
) -> Result<u32, SparseError> {
    let site = sites.site(row);
    let mut position = site[0] as u32;
    for (axis, &len) in shape.iter().enumerate() {
        let offset = i64::from(site[1 + axis]) - i64::from(origin[axis]);
        let stride = sites.grid().stride()[axis] as i64;
        require_sparse!(
            offset % stride == 0 && (0..len as i64).contains(&(offset / stride)),
            InvalidSite at row,
            "row {row}, the site {site:?}, is not a position of the shape {shape:?} at {origin:?}"
        );
        position = position * len as u32 + (offset / stride) as u32;
    }
    Ok(position)
}

/// The number of positions in a dense `[batch, shape..]`.
fn dense_rows(batch: usize, shape: &[usize]) -> Result<usize, SparseError> {
    let rows = shape.iter().fold(batch, |rows, &len| rows.saturating_mul(len));
    require_sparse!(
        rows <= MAX_ROWS,
        PastLimit,
        "{batch} items of shape {shape:?} are more than the limit of {MAX_ROWS} positions"
    );
    Ok(rows)
}
