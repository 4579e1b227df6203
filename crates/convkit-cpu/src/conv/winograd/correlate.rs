//! The forward pass and the input gradient.
//!
//! Whichever of the transformed weights and the transformed image is smaller is computed first and
//! shared. The other is produced piece by piece inside the tasks, and used while it is in cache.

use std::ops::Range;

use bytemuck::cast_slice;

use super::strip::Strip;
use super::transforms::{Group, Run};
use super::{Unit, lines, panels, work};
use crate::index::{Matrix, Strided, Table};
use crate::long_sums::LongSums;
use crate::microkernel::{PANEL_VECTORS, Panel, panel_product, tile_rows};
use crate::output::Output;
use crate::parallel::Workers;
use crate::parts::{even_part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;

/// Source channels in one running sum. Short sums also keep the rounding error down.
const CHUNK: usize = 128;
/// The most that is transformed ahead and shared.
const SHARED_BYTES: usize = 20 << 20;

type Destination<'a, T> = (&'a Output<'a, T>, Option<&'a [T]>);

pub(super) fn run<S: Simd>(
    simd: S,
    group: Group,
    operands: [&[S::Elem]; 2],
    destination: Destination<S::Elem>,
) {
    let tiling = group.tiling;
    let weight_bytes =
        tiling.points() * tiling.source.channels * tiling.result.channels * size_of::<S::Elem>();
    if tiling.result.channels <= tiling.count() && weight_bytes <= SHARED_BYTES {
        sharing_weights(simd, group, operands, destination);
    } else {
        sharing_image(simd, group, operands, destination);
    }
}

/// The layout of the three operands of the products, for blocks of up to `block` tiles.
struct Plan<'a> {
    group: Group<'a>,
    block: usize,
    /// Source channels in a unit of weights: whole vectors.
    chunk: usize,
    source_vectors: usize,
    image: Unit,
    weights: Unit,
    sums: Unit,
    channel_offsets: Table,
}

impl<'a> Plan<'a> {
    /// Cuts `tiles` into even blocks of whole register tiles, about `wanted` long.
    fn new<S: Simd>(group: Group<'a>, tiles: usize, wanted: usize) -> Self {
        let tiling = group.tiling;
        let rows = tile_rows::<S>();
        let block = (even_part(tiles.div_ceil(rows), wanted / rows) * rows).min(tiles);
        let source_vectors = tiling.source.channels.div_ceil(S::LANES);
        let chunk =
            (even_part(source_vectors, CHUNK / S::LANES) * S::LANES).min(tiling.source.channels);
        let image = Unit::new(tiling, block, 1);
        let [weights, sums] = [chunk, block].map(|rows| Unit::new(tiling, rows, PANEL_VECTORS));
        Self {
            group,
            block,
            chunk,
            source_vectors,
            image,
            weights,
            sums,
            channel_offsets: image.channel_offsets::<S>(chunk),
        }
    }

    fn chunks(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        parts(0..self.group.tiling.source.channels, self.chunk)
    }

    fn expand_image<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        source: &[S::Elem],
        vector: usize,
        runs: &[Run],
        unit: &mut [S::Vector],
    ) {
        let image = (&self.group.tiling.source, source);
        self.group.expand_image::<S, lines::Input>(
            strip,
            image,
            vector,
            runs,
            unit,
            self.image.pitches,
        );
    }

    fn expand_weights<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        weight: &[S::Elem],
        panel: &Range<usize>,
        chunk: Range<usize>,
        unit: &mut [S::Vector],
    ) {
        // Both vectors of a few channels, while the cache lines that they share are in L1.
        for sources in parts(chunk.clone(), Strip::<S>::capacity(self.group.tiling.tiles)) {
            for (column, vector) in panel.clone().enumerate() {
                let points = &mut unit[(sources.start - chunk.start) * PANEL_VECTORS + column..];
                self.group.expand_weights(
                    strip,
                    weight,
                    vector,
                    sources.clone(),
                    points,
                    self.weights.pitches,
                );
            }
        }
    }

    /// Adds one chunk of channels to one panel's sums at every point.
    fn multiply<S: Simd>(
        &self,
        simd: S,
        (image, tiles): (&[S::Vector], usize),
        (weights, width): (&[S::Vector], usize),
        chunk: Range<usize>,
        (sums, long_sums): (&mut [S::Vector], &mut LongSums<S::Elem>),
    ) {
        let image = &image[chunk.start / S::LANES * self.image.len..];
        let outer = Strided { len: tiles, step: S::LANES };
        let depth = self.channel_offsets.first(chunk.len());
        let rows = Strided { len: tiles, step: PANEL_VECTORS };
        let store = long_sums.next_run(sums);
        for (point, sums) in sums.chunks_mut(self.sums.pitches.point).enumerate() {
            let scalars = Matrix {
                data: cast_slice(&image[point * self.image.pitches.point..]),
                outer,
                depth,
            };
            let panel = Panel {
                data: &weights[point * self.weights.pitches.point..],
                pitch: PANEL_VECTORS,
                width,
            };
            panel_product(simd, scalars, panel, sums, rows, store);
        }
    }

    fn contract<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        destination: Destination<S::Elem>,
        panel: &Range<usize>,
        runs: &[Run],
        sums: &[S::Vector],
    ) {
        for (column, vector) in panel.clone().enumerate() {
            self.group.contract_image(
                strip,
                destination,
                vector,
                runs,
                &sums[column..],
                self.sums.pitches,
            );
        }
    }
}

/// Many tiles: a task takes a block of them from the source to the result.
fn sharing_weights<S: Simd>(
    simd: S,
    group: Group,
    [source, weight]: [&[S::Elem]; 2],
    destination: Destination<S::Elem>,
) {
    /// A block's transformed image, in L2.
    const IMAGE_BYTES: usize = 448 << 10;
    /// Fewer tiles would wait for the weights, which come from L3.
    const FEWEST_TILES: usize = 18;
    const MOST_TILES: usize = 48;
    let tiling = group.tiling;
    let workers = Workers::for_work(work(tiling));
    let panels = panels::<S>(tiling.result.channels);
    let tile_bytes = tiling.points() * tiling.source.channels.max(16) * size_of::<S::Elem>();
    let wanted = (IMAGE_BYTES / tile_bytes).min(tiling.count() / workers.balanced_tasks());
    let plan = Plan::new::<S>(group, tiling.count(), wanted.clamp(FEWEST_TILES, MOST_TILES));
    let strip = || Strip::new(simd, tiling.tiles);

    let pieces: Vec<_> =
        panels.iter().flat_map(|panel| plan.chunks().map(move |chunk| (panel, chunk))).collect();
    let mut weights = Scratch::new(pieces.len() * plan.weights.len);
    let tasks = weights.chunks_mut(plan.weights.len).zip(pieces);
    workers.with_scratch(Strip::<S>::BYTES).for_each_with(
        tasks,
        strip,
        |strip, (unit, (panel, chunk))| {
            plan.expand_weights(strip, weight, panel, chunk, unit);
        },
    );

    let image_len = plan.source_vectors * plan.image.len;
    let workers = workers
        .with_scratch((image_len + plan.sums.len) * size_of::<S::Vector>() + Strip::<S>::BYTES);
    let worker = || (strip(), Scratch::new(image_len), Scratch::new(plan.sums.len));
    workers.for_each_with(
        parts(0..tiling.count(), plan.block),
        worker,
        |(strip, image, sums), tiles| {
            let runs = group.runs::<S>(tiles.clone());
            for (vector, unit) in image.chunks_mut(plan.image.len).enumerate() {
                plan.expand_image(strip, source, vector, &runs, unit);
            }
            let mut units = weights.chunks(plan.weights.len);
            for panel in &panels {
                let mut long_sums = LongSums::new();
                for (chunk, unit) in plan.chunks().zip(&mut units) {
                    let sums = (&mut sums[..], &mut long_sums);
                    plan.multiply(simd, (image, tiles.len()), (unit, panel.len()), chunk, sums);
                }
                long_sums.finish(sums);
                plan.contract(strip, destination, panel, &runs, sums);
            }
        },
    );
}

/// Many channels: a task takes a panel of them from the weights to the result.
fn sharing_image<S: Simd>(
    simd: S,
    group: Group,
    [source, weight]: [&[S::Elem]; 2],
    destination: Destination<S::Elem>,
) {
    /// A task's sums; more tiles than this transform the weights again.
    const SUMS_BYTES: usize = 1536 << 10;
    let tiling = group.tiling;
    let workers = Workers::for_work(work(tiling));
    let panels = panels::<S>(tiling.result.channels);
    let point_bytes = tiling.points() * size_of::<S::Vector>();
    let wanted = (SHARED_BYTES / (point_bytes * tiling.source.channels.div_ceil(S::LANES)))
        .min(SUMS_BYTES / (point_bytes * PANEL_VECTORS));
    let plan = Plan::new::<S>(group, tiling.count(), wanted);
    let strip = || Strip::new(simd, tiling.tiles);

    let mut image = Scratch::new(plan.source_vectors * plan.image.len);
    let workers = workers.with_scratch(
        (plan.weights.len + plan.sums.len) * size_of::<S::Vector>() + Strip::<S>::BYTES,
    );
    for tiles in parts(0..tiling.count(), plan.block) {
        let runs = group.runs::<S>(tiles.clone());
        workers.for_each_with(
            image.chunks_mut(plan.image.len).enumerate(),
            strip,
            |strip, (vector, unit)| {
                plan.expand_image(strip, source, vector, &runs, unit);
            },
        );
        let worker = || (strip(), Scratch::new(plan.weights.len), Scratch::new(plan.sums.len));
        workers.for_each_with(panels.iter(), worker, |(strip, unit, sums), panel| {
            let mut long_sums = LongSums::new();
            for chunk in plan.chunks() {
                plan.expand_weights(strip, weight, panel, chunk.clone(), unit);
                let sums = (&mut sums[..], &mut long_sums);
                plan.multiply(simd, (&image, tiles.len()), (unit, panel.len()), chunk, sums);
            }
            long_sums.finish(sums);
            plan.contract(strip, destination, panel, &runs, sums);
        });
    }
}
