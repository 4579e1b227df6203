//! Points grouped by the site that they fall in.

use super::keys::Sorted;
use super::list::SiteList;
use super::{Grid, Map, Sites, SparseError};
use crate::require_sparse;

/// Points grouped by the site that they fall in. The sites are in sorted order.
#[derive(Clone, Debug)]
pub struct Voxels {
    sites: Sites,
    points: Map,
}

impl Voxels {
    /// One batch item for each cloud; a point's site is `floor(point / voxel_size)`. Points are
    /// numbered through all the clouds in turn.
    ///
    /// # Errors
    ///
    /// If a point is NaN, infinite or outside the range of `i32` voxels, or a size is not positive.
    pub fn from_points<T: Copy + Into<f64>, const AXES: usize>(
        clouds: &[impl AsRef<[[T; AXES]]>],
        voxel_size: [f64; AXES],
    ) -> Result<Self, SparseError> {
        let is_size = |size: &f64| size.is_finite() && *size > 0.0;
        require_sparse!(
            voxel_size.iter().all(is_size),
            InvalidOption,
            "the voxel size is {voxel_size:?}; each entry must be positive and finite"
        );
        let mut coordinates: Vec<i64> = Vec::new();
        for (item, cloud) in clouds.iter().enumerate() {
            for (row, point) in cloud.as_ref().iter().enumerate() {
                let number = coordinates.len() / (1 + AXES);
                let point = point.map(Into::into);
                coordinates.push(item as i64);
                for (value, size) in point.into_iter().zip(voxel_size) {
                    require_sparse!(
                        value.is_finite(),
                        InvalidSite at number, "row {row} of cloud {item} is {point:?}; points must be finite"
                    );
                    let cell = (value / size).floor() as i64;
                    require_sparse!(
                        i32::try_from(cell).is_ok(),
                        InvalidSite at number, "row {row} of cloud {item} is {point:?}, outside the range of i32 in voxels of {size}; subtract an origin first"
                    );
                    coordinates.push(cell);
                }
            }
        }
        Self::from_coordinates(&coordinates, Grid::new(AXES).with_batch_size(clouds.len()))
    }

    /// From integer rows as [`Sites::new`] takes them, which may repeat.
    ///
    /// # Errors
    ///
    /// If a row does not lie on the grid or within `i32`.
    pub fn from_coordinates<T: Copy + Into<i64>>(
        coordinates: &[T],
        grid: Grid,
    ) -> Result<Self, SparseError> {
        let (grid, coordinates) = grid.admit(coordinates)?;
        let width = 1 + grid.axes();
        let sorted = Sorted::new(&coordinates, width);
        let sites = Sites::of(SiteList::new(grid, sorted.distinct(&coordinates, width), None));
        Ok(Self { sites, points: Map::grouping(sorted.rows.len(), sorted.starts, sorted.rows) })
    }

    /// The occupied sites.
    pub fn sites(&self) -> &Sites {
        &self.sites
    }

    /// For each site, its first point: to take labels from, for example.
    pub fn first_points(&self) -> impl ExactSizeIterator<Item = usize> {
        let links = self.points.links();
        (0..links.rows()).map(|row| links.sources()[links.pairs(row).start] as usize)
    }

    /// For each point, the row of its site.
    pub fn point_rows(&self) -> Vec<usize> {
        self.points.reversed().links().sources().iter().map(|&row| row as usize).collect()
    }

    /// From points to sites.
    pub(crate) fn points_to_sites(&self) -> &Map {
        &self.points
    }
}
