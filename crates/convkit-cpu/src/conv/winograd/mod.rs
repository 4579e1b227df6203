//! Winograd convolution, vectorised across channels.
//!
//! At each point of a tile the channels form an ordinary matrix product, which runs on the direct
//! path's microkernel. Transformed images are kept as `[vector][point][tile]` where the product
//! broadcasts them, and as `[panel][point][tile][vector]` where it loads or stores whole vectors.

mod correlate;
mod lines;
mod strip;
mod transforms;
mod weight_grad;

use std::ops::Range;

use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::winograd::{Tile, Tiling};

use crate::index::Table;
use crate::microkernel::PANEL_VECTORS;
use crate::output::Output;
use crate::parts::parts;
use crate::simd::Simd;
use strip::PointPitches;
use transforms::Group;

pub(super) fn run<S: Simd>(
    simd: S,
    geometry: &ConvGeometry,
    tiles: [Tile; 3],
    pass: Pass,
    operands: [&[S::Elem]; 2],
    bias: Option<&[S::Elem]>,
) -> Vec<S::Elem> {
    let tiling = &Tiling::new(geometry, tiles, pass);
    let count = geometry.groups();
    let kernel = |output: &Output<S::Elem>| {
        output.fault_in::<S>();
        for group in (0..count).map(|index| Group { tiling, index, count }) {
            match pass {
                Pass::WeightGrad => weight_grad::run(simd, group, operands, output),
                _ => correlate::run(simd, group, operands, (output, bias)),
            }
        }
    };
    #[allow(unsafe_code)]
    // SAFETY: within a group, tasks partition the result by channel and by tile or source channel,
    // and each writes all of its part.
    unsafe {
        Output::fill(geometry.result_len(pass), kernel)
    }
}

/// The points of a block of tiles, or of kernels, for `width` interleaved vectors of channels.
#[derive(Clone, Copy)]
struct Unit {
    pitches: PointPitches,
    len: usize,
}

impl Unit {
    fn new(tiling: &Tiling, tiles: usize, width: usize) -> Self {
        // Odd, so that the points of a tile do not compete for one cache set.
        let point = (tiles | 1) * width;
        Self { pitches: PointPitches { point, tile: width }, len: tiling.points() * point }
    }

    /// The offset in elements of each of `channels`, in consecutive units of width 1.
    fn channel_offsets<S: Simd>(self, channels: usize) -> Table {
        (0..channels)
            .map(|channel| channel / S::LANES * self.len * S::LANES + channel % S::LANES)
            .collect()
    }
}

/// The vectors of each panel of `channels`.
fn panels<S: Simd>(channels: usize) -> Vec<Range<usize>> {
    parts(0..channels.div_ceil(S::LANES), PANEL_VECTORS).collect()
}

/// Multiply-adds of a group's products.
fn work(tiling: &Tiling) -> f64 {
    tiling.count() as f64
        * (tiling.points() * tiling.source.channels.max(32) * tiling.result.channels.max(32)) as f64
}
