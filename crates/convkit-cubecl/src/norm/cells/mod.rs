//! Norms whose sets span positions or rows: batch norms, and the group norms of images.
//!
//! A *cell* is what shares a mean and a gamma: a channel, or for groups a channel of one item. The
//! first launch cuts each long sum into shares. In the second, a cube merges the shares of the sets
//! that its tile touches, and then streams through the tile.

mod backward;
mod forward;
mod moments;
mod tally;
mod tiles;

use convkit_geometry::norm::{NormGeometry, Sets};

use self::tiles::Tiling;
use super::given::Owners;
use super::gradient_sums::GradientSums;
use crate::context::Context;
use crate::shares::Walk;
use crate::streaming::channel_width;

#[derive(Clone, Debug)]
pub(super) struct Cells {
    geometry: NormGeometry,
    /// The input as `[rows, cells, positions]`.
    shape: [usize; 3],
    owners: Owners,
    /// Values in a vector.
    width: usize,
    /// Of the moments. It sees each set as one cell.
    walk: Walk,
    tiling: Tiling,
}

impl Cells {
    pub(super) fn new(geometry: &NormGeometry, context: &Context) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let (rows, cells, sharing) = match geometry.sets() {
            Sets::Groups(groups) => (1, batch * channels, channels / groups),
            Sets::Channels | Sets::Fixed => (batch, channels, 1),
            Sets::Positions => unreachable!("those have their own kernels"),
        };
        let shape = [rows, cells, positions];
        let width = channel_width(channels, context.device.element);
        let walk = Walk::new([rows, cells / sharing, sharing * positions], width, context);
        let tiling = Tiling::new(shape, sharing, width, walk.shares as usize, context);
        let owners = Owners::new(channels, cells, sharing);
        Self { geometry: geometry.clone(), shape, owners, width, walk, tiling }
    }

    pub(super) fn gradient_sums(&self, context: &Context) -> GradientSums {
        GradientSums::new(&self.geometry, self.shape, self.owners, false, context)
    }
}
