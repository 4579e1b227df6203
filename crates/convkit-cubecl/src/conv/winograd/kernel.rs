//! One kernel for all five transforms: it applies a matrix along each axis of every tile.

use convkit_geometry::winograd::{Tile, Transform};
use cubecl::prelude::*;

use crate::argument::{Quad, kernel_argument};
use crate::epilogue::{Epilogue, Results, bias_of, finish};
use crate::grid::{Local, unit_number};

kernel_argument! {
    /// Where a transform reads or writes. Entry `k` of a tile has, on each axis, the coordinate
    /// `origin + place * step + k`, and exists if that is below `lens`.
    Side as SideLaunch {
        start: u32,
        channel_pitch: u32,
        /// From one tile of the batch to the next, for sides that list their tiles.
        tile_pitch: u32,
        /// Per batch item and per coordinate.
        pitches: Quad,
        steps: Quad,
        origin: Quad,
        lens: Quad,
    }
}

kernel_argument! {
    /// The tiles of one launch.
    Batch as BatchLaunch {
        channels: u32,
        /// Items, then tiles along each axis.
        counts: Quad,
        first: u32,
        tiles: u32,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    pub tiles: [Tile; 3],
    pub transform: Transform,
    /// Whether to add to the destination, which then has no residual or activation.
    pub adds: bool,
}

impl Stage {
    pub(super) fn rows(self, axis: usize) -> usize {
        self.tiles[axis].matrix(self.transform).rows
    }

    fn columns(self, axis: usize) -> usize {
        self.tiles[axis].matrix(self.transform).columns
    }

    fn entry(self, axis: usize, row: usize, column: usize) -> f64 {
        self.tiles[axis].matrix(self.transform).entries[row][column]
    }
}

/// One tile on one [`Side`].
#[derive(CubeType)]
struct Place {
    offset: u32,
    z: u32,
    y: u32,
    x: u32,
}

#[cube]
fn place(side: &Side, batch: &Batch, channel: u32, tile: u32) -> Place {
    let index = batch.first + tile;
    let row = index / batch.counts.x;
    let plane = row / batch.counts.y;
    let item = plane / batch.counts.z;
    let z = side.origin.z + (plane - item * batch.counts.z) * side.steps.z;
    let y = side.origin.y + (row - plane * batch.counts.y) * side.steps.y;
    let x = side.origin.x + (index - row * batch.counts.x) * side.steps.x;
    let start = side.start
        + channel * side.channel_pitch
        + tile * side.tile_pitch
        + item * side.pitches.outer;
    Place { offset: start + z * side.pitches.z + y * side.pitches.y + x * side.pitches.x, z, y, x }
}

/// The offset of an entry of a tile, and whether it exists.
#[cube]
fn entry(
    side: &Side,
    place: &Place,
    z: u32,
    #[comptime] y: usize,
    #[comptime] x: usize,
) -> (usize, bool) {
    let y = comptime![y as u32];
    let x = comptime![x as u32];
    let offset = place.offset + z * side.pitches.z + y * side.pitches.y + x * side.pitches.x;
    (
        offset as usize,
        place.z + z < side.lens.z && place.y + y < side.lens.y && place.x + x < side.lens.x,
    )
}

/// A unit makes one plane of one tile, so that even a 6x6x6 tile stays in registers.
#[cube(launch)]
pub(super) fn transform<I: Float, A: Float, O: Float>(
    source: &Array<I>,
    epilogue: &Epilogue<A, O>,
    results: &mut Results<O>,
    from: &Side,
    to: &Side,
    batch: &Batch,
    #[comptime] stage: Stage,
    #[define(I, A, O)] _types: [StorageType; 3],
) {
    let planes = comptime![stage.rows(0) as u32];
    let tile = unit_number() % batch.tiles;
    let rest = unit_number() / batch.tiles;
    let plane = rest % planes;
    let channel = rest / planes;
    if channel >= batch.channels {
        terminate!();
    }

    let width = comptime![stage.columns(2)];
    let area = comptime![stage.columns(1) * width];
    let mut values = Array::<A>::new(area);
    #[unroll]
    for i in 0..area {
        values[i] = A::from_int(0);
    }
    let read = place(from, batch, channel, tile);
    #[unroll]
    for z in 0..comptime![stage.columns(0)] {
        let mut factor = A::from_int(0);
        #[unroll]
        for row in 0..comptime![stage.rows(0)] {
            factor = select(
                plane == row as u32,
                constant::<A>(comptime![stage.entry(0, row, z)]),
                factor,
            );
        }
        if factor != A::from_int(0) {
            #[unroll]
            for i in 0..area {
                let (at, exists) =
                    entry(from, &read, z as u32, comptime![i / width], comptime![i % width]);
                values[i] += factor
                    * select(
                        exists,
                        A::cast_from(source[select(exists, at, 0usize)]),
                        A::from_int(0),
                    );
            }
        }
    }

    let write = place(to, batch, channel, tile);
    let bias = bias_of::<O, A>(&epilogue.bias, channel);
    #[unroll]
    for y in 0..comptime![stage.rows(1)] {
        let mut line = Array::<A>::new(width);
        #[unroll]
        for x in 0..width {
            line[x] = combine(&values, x, width, stage, 1usize, y);
        }
        #[unroll]
        for x in 0..comptime![stage.rows(2)] {
            let value = combine(&line, 0usize, 1usize, stage, 2usize, x);
            let (at, exists) = entry(to, &write, plane, y, x);
            if exists {
                if comptime![stage.adds] {
                    results.output[at] += O::cast_from(value + bias);
                } else {
                    finish::<A, O>(epilogue, results, at, value, bias);
                }
            }
        }
    }
}

/// One row of an axis's matrix times every `pitch`th of `values` from `first`.
#[cube]
fn combine<A: Float>(
    values: &Local<A>,
    #[comptime] first: usize,
    #[comptime] pitch: usize,
    #[comptime] stage: Stage,
    #[comptime] axis: usize,
    #[comptime] row: usize,
) -> A {
    let mut sum = A::from_int(0);
    #[unroll]
    for column in 0..comptime![stage.columns(axis)] {
        let factor = comptime![stage.entry(axis, row, column)];
        if comptime![factor != 0.0] {
            sum += constant::<A>(factor) * values[comptime![first + column * pitch]];
        }
    }
    sum
}

/// Shaders have only f32 literals, so a second one supplies the digits that f64 adds.
#[cube]
fn constant<A: Float>(#[comptime] value: f64) -> A {
    A::new(comptime![value as f32]) + A::new(comptime![(value - f64::from(value as f32)) as f32])
}
