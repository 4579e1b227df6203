//! How a pass of a convolution is cut into tiles.

use super::matrices::Tile;
use crate::conv::{ConvGeometry, Pass};

/// One pass of a convolution, cut into tiles.
///
/// The input gradient is a forward pass over the output gradient, with each kernel reversed and the
/// channels' roles swapped. The weight gradient uses the forward pass's tiles.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The tile of depth, height and width.
    pub tiles: [Tile; 3],
    /// Items in the batch, then tiles along each axis.
    pub counts: [usize; 4],
    /// The image that [`Transform::Input`](super::Transform::Input) reads.
    pub source: TiledImage,
    /// The image that [`Transform::Output`](super::Transform::Output) writes or [`Transform::OutputGrad`](super::Transform::OutputGrad) reads.
    pub result: TiledImage,
    /// Whether kernels are reversed, and stored by source channel first.
    pub adjoint: bool,
}

/// A tensor `[batch, groups * channels, lens..]` under the tiles.
#[derive(Clone, Copy, Debug)]
pub struct TiledImage {
    /// Channels of one group.
    pub channels: usize,
    /// Depth, height and width.
    pub lens: [usize; 3],
    /// Where the first tile starts.
    pub origin: [isize; 3],
    /// Positions that a tile covers along each axis.
    pub window: [usize; 3],
}

impl Tiling {
    /// `tiles` must suit the geometry, as [`ConvGeometry::with_winograd`] checks.
    pub fn new(geometry: &ConvGeometry, tiles: [Tile; 3], pass: Pass) -> Self {
        let axes = geometry.axes();
        let adjoint = pass == Pass::InputGrad;
        let inputs = (geometry.group_inputs(), axes.map(|axis| axis.input));
        let outputs = (geometry.group_outputs(), axes.map(|axis| axis.output));
        let (source, result, origin) = match adjoint {
            false => (inputs, outputs, axes.map(|axis| axis.tap_offset(0))),
            true => (outputs, inputs, axes.map(|axis| -axis.tap_offset(axis.kernel - 1))),
        };
        let count = |axis: usize| result.1[axis].div_ceil(tiles[axis].outputs());
        Self {
            tiles,
            counts: [geometry.batch(), count(0), count(1), count(2)],
            source: TiledImage {
                channels: source.0,
                lens: source.1,
                origin,
                window: tiles.map(Tile::points),
            },
            result: TiledImage {
                channels: result.0,
                lens: result.1,
                origin: [0; 3],
                window: tiles.map(Tile::outputs),
            },
            adjoint,
        }
    }

    /// Tiles in the whole batch.
    pub fn count(&self) -> usize {
        self.counts.iter().product()
    }

    /// Products in one tile.
    pub fn points(&self) -> usize {
        self.tiles.map(Tile::points).iter().product()
    }

    /// Entries of one kernel.
    pub fn taps(&self) -> usize {
        self.tiles.map(Tile::taps).iter().product()
    }

    /// Weights from one source channel to the next, and from one result channel to the next.
    pub fn weight_pitches(&self) -> [usize; 2] {
        match self.adjoint {
            false => [self.taps(), self.source.channels * self.taps()],
            true => [self.result.channels * self.taps(), self.taps()],
        }
    }
}

impl TiledImage {
    /// Positions in one channel.
    pub fn volume(&self) -> usize {
        self.lens.iter().product()
    }
}
