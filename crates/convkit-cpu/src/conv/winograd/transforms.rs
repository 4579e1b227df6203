//! Between tensors and the tiles' points, a vector of channels at a time.

use std::array::from_fn;
use std::ops::Range;

use convkit_geometry::winograd::{MAX_NESTED_POINTS, TiledImage, Tiling};

use super::lines::{self, LINE_POINTS, Stage};
use super::strip::{PointPitches, Spacing, Strip, TILE_UNIT};
use crate::conv::epilogue::{ChannelSums, Target};
use crate::fetch_queue::STEPS;
use crate::output::Region;
use crate::parts::{Area, even_part, parts, unravel};
use crate::simd::Simd;
use crate::storage::Values;
use crate::transpose::{Lanes, load_transposed, partial_vector};

/// One group of one pass.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub tiling: &'a Tiling,
    pub index: usize,
    pub count: usize,
}

/// Tiles that are neighbours along the width.
pub(super) struct TileRow {
    /// The place of the first among the block's tiles.
    slot: usize,
    tiles: usize,
    item: usize,
    /// The first result position.
    corner: [usize; 3],
}

/// Where a strip lies in an image.
struct Location {
    /// The width of the strip.
    columns: usize,
    /// Its positions that lie inside the image, along each axis.
    inside: [Range<usize>; 3],
    /// The offset of the first of those, in the group's first channel.
    offset: usize,
}

/// What some tiles cover in each channel of an image.
pub(super) struct Footprint {
    stretches: Vec<Range<usize>>,
    channel_pitch: usize,
}

impl Footprint {
    /// In some of the group's `channels`.
    pub(super) fn areas(&self, channels: Range<usize>) -> impl Iterator<Item = Area> {
        let pitch = self.channel_pitch;
        self.stretches.iter().map(move |stretch| {
            Area { start: stretch.start, rows: 0, pitch, len: stretch.len() }
                .with_rows(channels.clone())
        })
    }
}

/// Transformed tiles or kernels of one vector of channels.
pub(super) struct Points<'a, V> {
    pub vectors: &'a [V],
    pub pitches: PointPitches,
}

impl Group<'_> {
    /// The strips that cover some consecutive tiles.
    pub(super) fn tile_rows<S: Simd>(&self, tiles: Range<usize>) -> Vec<TileRow> {
        let row = self.tiling.counts[3];
        let longest =
            even_part(row.div_ceil(TILE_UNIT), Strip::<S>::capacity(self.tiling.tiles) / TILE_UNIT)
                * TILE_UNIT;
        let mut tile_rows = Vec::new();
        let mut next = tiles.start;
        while next < tiles.end {
            let [item, place @ ..] = unravel(next, self.tiling.counts);
            let len = longest.min(row - place[2]).min(tiles.end - next);
            let corner = from_fn(|axis| place[axis] * self.tiling.result.window[axis]);
            tile_rows.push(TileRow { slot: next - tiles.start, tiles: len, item, corner });
            next += len;
        }
        tile_rows
    }

    fn locate(&self, image: &TiledImage, tile_row: &TileRow) -> Location {
        let columns = (tile_row.tiles - 1) * self.tiling.result.window[2] + image.window[2];
        let window = [image.window[0], image.window[1], columns];
        let starts: [isize; 3] =
            from_fn(|axis| image.origin[axis] + tile_row.corner[axis] as isize);
        let inside = from_fn(|axis| {
            let before = |position: isize| {
                (position - starts[axis]).clamp(0, window[axis] as isize) as usize
            };
            before(0)..before(image.lens[axis] as isize)
        });
        let [z, y, x] = starts.map(|start| start.max(0) as usize);
        let channel = (tile_row.item * self.count + self.index) * image.channels;
        let offset = channel * image.volume() + (z * image.lens[1] + y) * image.lens[2] + x;
        Location { columns, inside, offset }
    }

    /// The stretches of the group's first channel of `image` that some tiles cover, for fetching ahead.
    pub(super) fn footprint(&self, image: &TiledImage, tile_rows: &[TileRow]) -> Footprint {
        let mut stretches = Vec::new();
        for tile_row in tile_rows {
            let Location { inside: [depth, height, width], offset, .. } =
                self.locate(image, tile_row);
            for z in 0..depth.len() {
                let starts =
                    (0..height.len()).map(|y| offset + (z * image.lens[1] + y) * image.lens[2]);
                stretches.extend(starts.map(|start| start..start + width.len()));
            }
        }
        stretches.sort_unstable_by_key(|stretch| stretch.start);
        stretches.dedup_by(|next, joined| {
            let touches = next.start <= joined.end;
            joined.end = if touches { joined.end.max(next.end) } else { joined.end };
            touches
        });
        Footprint { stretches, channel_pitch: image.volume() }
    }

    /// Fills `points` with the transform of each tile of one vector of `values`' channels.
    pub(super) fn expand_image<S: Simd, T: Stage>(
        &self,
        strip: &mut Strip<S>,
        (image, values): (&TiledImage, Values<S::Elem>),
        vector: usize,
        tile_rows: &[TileRow],
        points: &mut [S::Vector],
        pitches: PointPitches,
    ) {
        let simd = strip.simd;
        let lanes = Lanes::of_vector::<S>(vector, image.channels, image.volume());
        let values = values.skip(vector * S::LANES * lanes.pitch);
        for (index, tile_row) in tile_rows.iter().enumerate() {
            if let Some(next) = tile_rows.get(index + 1).filter(|_| strip.looks_ahead) {
                self.queue_strip(strip, (image, values), next, lanes);
            }
            let location = self.locate(image, tile_row);
            let entries =
                &mut strip.values()[..image.window[0] * image.window[1] * location.columns];
            simd.vectorize(
                #[inline(always)]
                move || load_strip(simd, image, values, lanes, location, entries),
            );
            let spacing = Spacing { tiles: tile_row.tiles, step: self.tiling.result.window[2] };
            strip.expand::<T>(spacing, &mut points[tile_row.slot * pitches.tile..], pitches);
        }
    }

    /// Has the `lanes` of a later `tile_row` fetched during the transform of about as many tiles.
    fn queue_strip<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        (image, values): (&TiledImage, Values<S::Elem>),
        tile_row: &TileRow,
        lanes: Lanes,
    ) {
        let Location { inside: [depth, height, width], offset, .. } = self.locate(image, tile_row);
        let [_, rows, row_len] = image.lens;
        let (areas, len) = if width.len() == row_len {
            (1, height.len() * row_len)
        } else {
            (height.len(), width.len())
        };
        strip.fetches.clear();
        for z in 0..depth.len() {
            for start in (0..areas).map(|y| offset + (z * rows + y) * row_len) {
                let area = Area { start, rows: lanes.count, pitch: lanes.pitch, len };
                values.queue(area, &mut strip.fetches);
            }
        }
        strip.fetches.spread_over(tile_row.tiles * self.tiling.points() * STEPS / LINE_POINTS);
    }

    /// Calls `visit` with each row of the result that the tiles cover, in some of the group's
    /// `channels`. [`Self::contract_image`] takes its targets in this order.
    pub(super) fn for_each_area(
        &self,
        tile_rows: &[TileRow],
        channels: Range<usize>,
        mut visit: impl FnMut(Area),
    ) {
        let image = &self.tiling.result;
        let pitch = image.volume();
        for tile_row in tile_rows {
            let Location { inside: [depth, height, width], offset, .. } =
                self.locate(image, tile_row);
            for z in depth {
                for y in height.clone() {
                    let start =
                        offset + channels.start * pitch + (z * image.lens[1] + y) * image.lens[2];
                    visit(Area { start, rows: channels.len(), pitch, len: width.len() });
                }
            }
        }
    }

    /// Stores each tile of one vector of result channels, which are these `rows` of the `targets`.
    pub(super) fn contract_image<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        tile_rows: &[TileRow],
        sums: Points<S::Vector>,
        bias: Option<&[S::Elem]>,
        targets: &mut [Target<S::Elem>],
        rows: Range<usize>,
    ) {
        let simd = strip.simd;
        let image = &self.tiling.result;
        let bias = bias.map_or(simd.zero(), |bias| partial_vector(simd, &bias[rows.clone()]));
        let mut targets = targets.iter_mut();
        for tile_row in tile_rows {
            let Location { columns, inside: [depth, height, _], .. } = self.locate(image, tile_row);
            let points = &sums.vectors[tile_row.slot * sums.pitches.tile..];
            let entries = strip.contract::<lines::Output>(tile_row.tiles, points, sums.pitches);
            simd.vectorize(
                #[inline(always)]
                || {
                    for z in depth {
                        for (y, target) in height.clone().zip(&mut targets) {
                            let vectors = &entries[(z * image.window[1] + y) * columns..];
                            target.store_channels(
                                simd,
                                rows.clone(),
                                ChannelSums { vectors, pitch: 1, bias },
                            );
                        }
                    }
                },
            );
        }
    }

    /// Where the kernel that joins two channels of the group starts in the weight.
    #[inline(always)]
    fn kernel_start(&self, source: usize, result: usize) -> usize {
        let tiling = self.tiling;
        let [source_pitch, result_pitch] = tiling.weight_pitches();
        let group = self.index * tiling.source.channels * tiling.result.channels * tiling.taps();
        group + source * source_pitch + result * result_pitch
    }

    /// Fills `points` with the transformed kernels of `sources`, each in the place of a tile.
    pub(super) fn expand_weights<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        weight: &[S::Elem],
        vector: usize,
        sources: Range<usize>,
        points: &mut [S::Vector],
        pitches: PointPitches,
    ) {
        let simd = strip.simd;
        let taps = self.tiling.taps();
        let width = self.tiling.tiles[2].taps();
        let [_, result_pitch] = self.tiling.weight_pitches();
        let lanes = Lanes::of_vector::<S>(vector, self.tiling.result.channels, result_pitch);
        for part in parts(sources.clone(), Strip::<S>::capacity(self.tiling.tiles)) {
            let places = tap_places(taps, width, part.len(), self.tiling.adjoint);
            let entries = strip.values();
            let part_sources = part.clone();
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (i, source) in part_sources.enumerate() {
                        let start = self.kernel_start(source, vector * S::LANES);
                        let entries = &mut entries[i * width..];
                        load_transposed(simd, &weight[start..], lanes, taps, |tap, column| {
                            entries[usize::from(places[tap])] = column
                        });
                    }
                },
            );
            let points = &mut points[(part.start - sources.start) * pitches.tile..];
            strip.expand::<lines::Weight>(
                Spacing { tiles: part.len(), step: width },
                points,
                pitches,
            );
        }
    }

    /// The kernels that join `sources` to `results`, with a row for each result channel.
    pub(super) fn kernels_area(&self, sources: Range<usize>, results: Range<usize>) -> Area {
        let [_, pitch] = self.tiling.weight_pitches();
        let start = self.kernel_start(sources.start, results.start);
        Area { start, rows: results.len(), pitch, len: sources.len() * self.tiling.taps() }
    }

    /// Writes the gradient of some `rows` of a [`Self::kernels_area`], one for each lane of `sums`.
    pub(super) fn contract_weights<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        sums: Points<S::Vector>,
        region: &mut Region<S::Elem>,
        rows: Range<usize>,
    ) {
        let simd = strip.simd;
        let taps = self.tiling.taps();
        let width = self.tiling.tiles[2].taps();
        for sources in parts(0..region.area().len / taps, Strip::<S>::capacity(self.tiling.tiles)) {
            let places = tap_places(taps, width, sources.len(), false);
            let points = &sums.vectors[sources.start * sums.pitches.tile..];
            let entries = strip.contract::<lines::WeightGrad>(sources.len(), points, sums.pitches);
            simd.vectorize(
                #[inline(always)]
                || {
                    for (i, source) in sources.enumerate() {
                        let columns = source * taps..(source + 1) * taps;
                        region.write_transposed(simd, rows.clone(), columns, |tap| {
                            entries[i * width + usize::from(places[tap])]
                        });
                    }
                },
            );
        }
    }
}

/// Fills a strip's `entries` from the `lanes` of `values`, and with zero outside the image.
#[inline(always)]
fn load_strip<S: Simd>(
    simd: S,
    image: &TiledImage,
    values: Values<S::Elem>,
    lanes: Lanes,
    Location { columns, inside: [depth, height, width], offset }: Location,
    entries: &mut [S::Vector],
) {
    let [_, rows, row_len] = image.lens;
    for (z, plane) in entries.chunks_exact_mut(image.window[1] * columns).enumerate() {
        for (y, row) in plane.chunks_exact_mut(columns).enumerate() {
            if !depth.contains(&z) || !height.contains(&y) || width.is_empty() {
                zero(simd, row);
                continue;
            }
            let at = offset + ((z - depth.start) * rows + y - height.start) * row_len;
            zero(simd, &mut row[..width.start]);
            zero(simd, &mut row[width.end..]);
            let inside = &mut row[width.clone()];
            values
                .skip(at)
                .load_transposed(simd, lanes, inside.len(), |x, column| inside[x] = column);
        }
    }
}

/// Where each tap of the first of `kernels` is in a strip.
fn tap_places(
    taps: usize,
    width: usize,
    kernels: usize,
    reversed: bool,
) -> [u16; MAX_NESTED_POINTS] {
    let mut places = [0; _];
    for (row, places) in places[..taps].chunks_exact_mut(width).enumerate() {
        places
            .iter_mut()
            .zip(row * kernels * width..)
            .for_each(|(place, column)| *place = column as u16);
    }
    if reversed {
        places[..taps].reverse();
    }
    places
}

/// A margin is mostly one vector or none, for which `fill` would call `memset`.
#[inline(always)]
fn zero<S: Simd>(simd: S, entries: &mut [S::Vector]) {
    match entries {
        [] => {}
        [only] => *only = simd.zero(),
        _ => entries.fill(simd.zero()),
    }
}
