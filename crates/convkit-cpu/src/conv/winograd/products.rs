//! The steps of a forward pass or an input gradient, for one block of tiles.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::winograd::Tiling;

use super::layout::{PointBuffer, channels_of, panels};
use super::lines;
use super::strip::Strip;
use super::tile::{Distant, PointProducts, row_unit};
use super::transforms::{Group, Points, TileRow};
use crate::conv::epilogue::Target;
use crate::fetch_queue::{FetchQueue, STEPS};
use crate::long_sums::with_totals;
use crate::microkernel::{PANEL_VECTORS, Store};
use crate::parallel::Workers;
use crate::parts::{even_part, part, parts};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::Values;

/// Source channels in one running sum. Short sums also keep the rounding error down.
const CHUNK: usize = 128;

/// The layout of the three operands of the products.
pub(super) struct Products<S> {
    simd: S,
    pub tiling: Tiling,
    pub groups: usize,
    /// The most tiles in a block.
    pub block: usize,
    /// Source channels in a buffer of weights: whole vectors.
    chunk: usize,
    /// The vectors of result channels in each panel.
    pub panels: Vec<Range<usize>>,
    /// One vector of source channels of a block.
    pub image: PointBuffer,
    /// One chunk of one panel.
    pub weights: PointBuffer,
    /// One panel of a block.
    pub sums: PointBuffer,
    pub distant: Distant,
}

/// Consecutive tiles of one group.
pub(super) struct Block<'a> {
    pub group: Group<'a>,
    len: usize,
    pub tile_rows: Vec<TileRow>,
}

/// The operands of the products of one chunk of source channels with one panel.
pub(super) struct Factors<'a, V> {
    /// Of all the source channels.
    pub image: &'a [V],
    pub weights: &'a [V],
    pub chunk: Range<usize>,
    pub panel: &'a Range<usize>,
}

impl<S: Simd> Products<S> {
    /// Cuts the tiles into even blocks of about `wanted`, in whole register tiles if one fits.
    pub(super) fn new(simd: S, tiling: Tiling, groups: usize, wanted: usize) -> Self {
        let rows = row_unit::<S>().min(wanted).max(1);
        let block =
            (even_part(tiling.count().div_ceil(rows), wanted / rows) * rows).min(tiling.count());
        let sources = tiling.source.channels;
        let chunk =
            (even_part(sources.div_ceil(S::LANES), CHUNK / S::LANES) * S::LANES).min(sources);
        let padded = block.next_multiple_of(row_unit::<S>());
        // Tiles past a block's end read the next point's, and so need room only after the last.
        let image = PointBuffer::new(&tiling, block, 1);
        let image = PointBuffer { len: image.len + row_unit::<S>(), ..image };
        let width = tiling.result.channels.div_ceil(S::LANES).min(PANEL_VECTORS);
        Self {
            simd,
            tiling,
            groups,
            block,
            chunk,
            panels: panels::<S>(tiling.result.channels),
            image,
            weights: PointBuffer::new(&tiling, chunk, width),
            sums: PointBuffer::new(&tiling, padded, width),
            distant: Distant::Neither,
        }
    }

    pub(super) fn group(&self, index: usize) -> Group<'_> {
        Group { tiling: &self.tiling, index, count: self.groups }
    }

    /// Of all the groups.
    pub(super) fn blocks(&self) -> usize {
        self.groups * self.tiling.count().div_ceil(self.block)
    }

    /// `index` counts through the groups.
    pub(super) fn block(&self, index: usize) -> Block<'_> {
        let group_blocks = self.tiling.count().div_ceil(self.block);
        let group = self.group(index / group_blocks);
        let tiles = part(self.tiling.count(), self.block, index % group_blocks);
        Block { group, len: tiles.len(), tile_rows: group.tile_rows::<S>(tiles) }
    }

    pub(super) fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        parts(0..self.tiling.source.channels, self.chunk)
    }

    pub(super) fn strip(&self) -> Strip<S> {
        Strip::new(self.simd, self.tiling.tiles)
    }

    /// Vectors of one group's transformed weights.
    pub(super) fn group_weights(&self) -> usize {
        self.panels.len() * self.chunks().len() * self.weights.len
    }

    /// Transforms all the weights, as `[group][panel][chunk][point][source channel][vector]`.
    pub(super) fn pack(&self, workers: Workers, weight: &[S::Elem]) -> Scratch<S::Elem> {
        let mut packed = Scratch::new(self.groups * self.group_weights() * S::LANES);
        let mut places = Vec::new();
        for panel in &self.panels {
            places.extend(self.chunks().map(|chunk| (panel, chunk)));
        }
        let buffers = cast_slice_mut(&mut packed).chunks_mut(self.weights.len).enumerate();
        workers.for_each_with(
            buffers,
            || self.strip(),
            |strip, (index, buffer)| {
                let (panel, chunk) = places[index % places.len()].clone();
                self.expand_weights(
                    strip,
                    weight,
                    self.group(index / places.len()),
                    panel,
                    chunk,
                    buffer,
                );
            },
        );
        packed
    }

    /// Vectors in the transformed image of a block.
    pub(super) fn image_len(&self) -> usize {
        self.tiling.source.channels.div_ceil(S::LANES) * self.image.len
    }

    /// The scratch of a thread with a strip, the sums, and these further `vectors`.
    pub(super) fn worker_bytes(&self, vectors: usize) -> usize {
        let sums = with_totals(self.sums.len, self.chunks().len());
        (sums + vectors) * size_of::<S::Vector>() + Strip::<S>::bytes(self.tiling.tiles)
    }

    /// Transforms one `vector` of the source's channels.
    pub(super) fn expand_image(
        &self,
        strip: &mut Strip<S>,
        source: Values<S::Elem>,
        block: &Block,
        vector: usize,
        buffer: &mut [S::Vector],
    ) {
        let image = (&self.tiling.source, source);
        block.group.expand_image::<S, lines::Input>(
            strip,
            image,
            vector,
            &block.tile_rows,
            buffer,
            self.image.pitches,
        );
        // The products take whole units of tiles. Stale values could be subnormal, and very slow.
        let pitch = self.image.pitches.point;
        let (points, end) = buffer.split_at_mut(self.tiling.points() * pitch);
        for tile in block.len..pitch.min(block.len + row_unit::<S>()) {
            points[tile..].iter_mut().step_by(pitch).for_each(|entry| *entry = self.simd.zero());
        }
        end.fill(self.simd.zero());
    }

    pub(super) fn expand_weights(
        &self,
        strip: &mut Strip<S>,
        weight: &[S::Elem],
        group: Group,
        panel: &Range<usize>,
        chunk: Range<usize>,
        buffer: &mut [S::Vector],
    ) {
        // Both vectors of a few channels, while the cache lines that they share are in L1.
        for sources in parts(chunk.clone(), Strip::<S>::capacity(self.tiling.tiles)) {
            for (column, vector) in panel.clone().enumerate() {
                let points = &mut buffer
                    [(sources.start - chunk.start) * self.weights.pitches.tile + column..];
                group.expand_weights(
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
    pub(super) fn multiply(
        &self,
        block: &Block,
        factors: Factors<S::Vector>,
        sums: &mut [S::Vector],
        store: Store,
        fetches: &mut FetchQueue,
    ) {
        let products = PointProducts {
            image: (&factors.image[factors.chunk.start / S::LANES * self.image.len..], self.image),
            weights: (factors.weights, self.weights),
            sums: (sums, self.sums),
            points: self.tiling.points(),
            tiles: block.len.next_multiple_of(row_unit::<S>()),
            sources: factors.chunk.len(),
            width: factors.panel.len(),
            store,
            distant: self.distant,
        };
        products.run(self.simd, fetches);
    }

    /// About how many steps of a microkernel the products and the last transform of one panel take.
    pub(super) fn panel_steps(&self, block: &Block) -> usize {
        let products = self.tiling.source.channels * block.len.div_ceil(3 * row_unit::<S>());
        let transforms = self.sums.pitches.tile * block.len * STEPS / lines::LINE_POINTS;
        self.tiling.points() * (products + transforms)
    }

    /// Transforms one panel's sums back, and stores them.
    pub(super) fn contract(
        &self,
        strip: &mut Strip<S>,
        block: &Block,
        panel: &Range<usize>,
        sums: &[S::Vector],
        results: &mut Results<S::Elem>,
    ) {
        let channels = channels_of::<S>(panel, self.tiling.result.channels);
        let rows = channels.start - results.first_channel..channels.end - results.first_channel;
        for (column, rows) in parts(rows, S::LANES).enumerate() {
            let sums = Points { vectors: &sums[column..], pitches: self.sums.pitches };
            block.group.contract_image(
                strip,
                &block.tile_rows,
                sums,
                results.bias,
                &mut results.targets,
                rows,
            );
        }
    }
}

/// What a task may write: some channels of a block.
pub(super) struct Results<'a, T> {
    /// Of the group's result channels.
    pub first_channel: usize,
    /// From that channel on.
    pub bias: Option<&'a [T]>,
    /// In the order of [`Group::for_each_area`].
    pub targets: Vec<Target<'a, T>>,
}
