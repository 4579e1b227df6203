//! Where transformed tiles are kept.

use std::ops::Range;

use convkit_geometry::winograd::Tiling;

use super::strip::PointPitches;
use crate::index::Table;
use crate::microkernel::PANEL_VECTORS;
use crate::parts::parts;
use crate::simd::Simd;

/// A buffer with the points of some tiles, or kernels, for `width` interleaved vectors of channels.
#[derive(Clone, Copy)]
pub(super) struct PointBuffer {
    pub pitches: PointPitches,
    /// In vectors.
    pub len: usize,
}

impl PointBuffer {
    pub(super) fn new(tiling: &Tiling, tiles: usize, width: usize) -> Self {
        // Odd, so that the points of a tile do not compete for one cache set.
        let point = (tiles | 1) * width;
        Self { pitches: PointPitches { point, tile: width }, len: tiling.points() * point }
    }

    /// The vectors up to the end of `width` of them in the last of so many `tiles` and `points`.
    pub(super) fn reach(self, points: usize, tiles: usize, width: usize) -> usize {
        let last = |count: usize, pitch: usize| count.saturating_sub(1).saturating_mul(pitch);
        last(points, self.pitches.point)
            .saturating_add(last(tiles, self.pitches.tile))
            .saturating_add(width)
    }

    /// The offset in elements of each of `channels`, in consecutive buffers of width 1.
    pub(super) fn channel_offsets<S: Simd>(self, channels: usize) -> Table {
        (0..channels)
            .map(|channel| channel / S::LANES * self.len * S::LANES + channel % S::LANES)
            .collect()
    }
}

/// The vectors of each panel of `channels`.
pub(super) fn panels<S: Simd>(channels: usize) -> Vec<Range<usize>> {
    parts(0..channels.div_ceil(S::LANES), PANEL_VECTORS).collect()
}

/// Those of all the `channels` that `vectors` hold.
pub(super) fn channels_of<S: Simd>(vectors: &Range<usize>, channels: usize) -> Range<usize> {
    vectors.start * S::LANES..channels.min(vectors.end * S::LANES)
}

/// Multiply-adds of a group's products.
pub(super) fn work(tiling: &Tiling) -> f64 {
    let weights = tiling.points() * tiling.source.channels.max(32) * tiling.result.channels.max(32);
    tiling.count() as f64 * weights as f64
}
