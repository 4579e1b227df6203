//! Transforms a row of neighbouring tiles, for one vector of channels, within L1.
//!
//! A strip is `[depth][height][columns]`. Depth and height are transformed for whole rows, so the
//! columns that two tiles share are done once; only the width is done tile by tile.

use convkit_geometry::winograd::Tile;

use super::lines::{Lines, Pitches, Stage, apply, size};
use crate::fetch_queue::FetchQueue;
use crate::scratch::Scratch;
use crate::simd::Simd;

/// One of a strip's two buffers.
const BUFFER_BYTES: usize = 20 << 10;
/// A strip has a multiple of this many tiles where it can, so that its rows are whole vectors.
pub(super) const TILE_UNIT: usize = 4;

/// The tiles in a strip, and the columns from one to the next.
#[derive(Clone, Copy)]
pub(super) struct Spacing {
    pub tiles: usize,
    pub step: usize,
}

/// Where transformed tiles are: point `p` of tile `t` at `p * point + t * tile`.
#[derive(Clone, Copy)]
pub(super) struct PointPitches {
    pub point: usize,
    pub tile: usize,
}

pub(super) struct Strip<S: Simd> {
    pub simd: S,
    tiles: [Tile; 3],
    current: Scratch<S::Vector>,
    spare: Scratch<S::Vector>,
    /// What is fetched during the transforms.
    pub fetches: FetchQueue,
    /// Whether an image must be fetched strip by strip, since nothing has fetched it before.
    pub looks_ahead: bool,
}

impl<S: Simd> Strip<S> {
    /// The most tiles in a strip.
    pub(super) fn capacity([depth, height, width]: [Tile; 3]) -> usize {
        let tile_vectors = depth.points() * height.points() * width.outputs().max(width.taps());
        (BUFFER_BYTES / (tile_vectors * size_of::<S::Vector>() * TILE_UNIT)).max(1) * TILE_UNIT
    }

    fn buffer_len(tiles: [Tile; 3]) -> usize {
        Self::capacity(tiles) * tiles.map(Tile::points).iter().product::<usize>()
    }

    /// The memory that one takes.
    pub(super) fn bytes(tiles: [Tile; 3]) -> usize {
        2 * Self::buffer_len(tiles) * size_of::<S::Vector>()
    }

    pub(super) fn new(simd: S, tiles: [Tile; 3]) -> Self {
        let len = Self::buffer_len(tiles);
        Self {
            simd,
            tiles,
            current: Scratch::new(len),
            spare: Scratch::new(len),
            fetches: FetchQueue::new(),
            looks_ahead: true,
        }
    }

    /// To fill before [`Self::expand`].
    pub(super) fn values(&mut self) -> &mut [S::Vector] {
        &mut self.current
    }

    /// Takes the strip to the tiles' points.
    pub(super) fn expand<T: Stage>(
        &mut self,
        spacing: Spacing,
        points: &mut [S::Vector],
        pitches: PointPitches,
    ) {
        let [depth, height, width] = self.tiles.map(size::<T>);
        let columns = (spacing.tiles - 1) * spacing.step + width.1;
        self.across_rows::<T>(self.tiles[0], 1, height.1 * columns);
        self.across_rows::<T>(self.tiles[1], depth.0, columns);
        let (from, to) = self.width_pitches(spacing, columns, pitches);
        let lines = Lines { outer: depth.0 * height.0, inner: spacing.tiles, from, to };
        apply::<S, T>(self.simd, self.tiles[2], lines, &self.current, points, &mut self.fetches);
    }

    /// Takes the tiles' points to a strip, with the tiles side by side.
    pub(super) fn contract<T: Stage>(
        &mut self,
        tiles: usize,
        points: &[S::Vector],
        pitches: PointPitches,
    ) -> &[S::Vector] {
        let [depth, height, width] = self.tiles.map(size::<T>);
        let columns = tiles * width.0;
        let (to, from) = self.width_pitches(Spacing { tiles, step: width.0 }, columns, pitches);
        let lines = Lines { outer: depth.1 * height.1, inner: tiles, from, to };
        apply::<S, T>(
            self.simd,
            self.tiles[2],
            lines,
            points,
            &mut self.current,
            &mut self.fetches,
        );
        self.across_rows::<T>(self.tiles[1], depth.1, columns);
        self.across_rows::<T>(self.tiles[0], 1, height.0 * columns);
        &self.current
    }

    /// Of the strip and of the points, for lines along the width.
    fn width_pitches(
        &self,
        spacing: Spacing,
        columns: usize,
        points: PointPitches,
    ) -> (Pitches, Pitches) {
        (
            Pitches { outer: columns, inner: spacing.step, entry: 1 },
            Pitches {
                outer: self.tiles[2].points() * points.point,
                inner: points.tile,
                entry: points.point,
            },
        )
    }

    /// Transforms the middle axis of `[outer][..][inner]`.
    fn across_rows<T: Stage>(&mut self, tile: Tile, outer: usize, inner: usize) {
        if tile != Tile::One {
            let (rows, columns) = size::<T>(tile);
            let [from, to] =
                [columns, rows].map(|len| Pitches { outer: len * inner, inner: 1, entry: inner });
            apply::<S, T>(
                self.simd,
                tile,
                Lines { outer, inner, from, to },
                &self.current,
                &mut self.spare,
                &mut self.fetches,
            );
            std::mem::swap(&mut self.current, &mut self.spare);
        }
    }
}
