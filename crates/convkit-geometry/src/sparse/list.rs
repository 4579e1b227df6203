//! The sites of a set, without what has been derived from them.

use super::grid::Grid;
use super::keys::Bounds;

/// Distinct sites on a grid, one for each row.
pub(super) struct SiteList {
    pub grid: Grid,
    /// Every row's batch index and coordinates, end to end.
    pub coordinates: Vec<i32>,
    /// The rows in site order, unless they already are.
    pub order: Option<Vec<u32>>,
    pub bounds: Bounds,
}

impl SiteList {
    pub fn new(grid: Grid, coordinates: Vec<i32>, order: Option<Vec<u32>>) -> Self {
        let bounds = Bounds::of(&coordinates, 1 + grid.axes());
        Self { grid, coordinates, order, bounds }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.coordinates.len() / (1 + self.grid.axes())
    }

    /// One row's batch index and coordinates.
    #[inline]
    pub fn site(&self, row: usize) -> &[i32] {
        let width = 1 + self.grid.axes();
        &self.coordinates[row * width..][..width]
    }

    /// The row of the `rank`th site in site order.
    #[inline]
    pub fn row_at(&self, rank: usize) -> usize {
        self.order.as_ref().map_or(rank, |order| order[rank] as usize)
    }
}
