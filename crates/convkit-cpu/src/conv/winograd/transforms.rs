//! Between tensors and the tiles' points, a vector of channels at a time.

use std::ops::Range;

use convkit_geometry::winograd::{TiledImage, Tiling};

use super::lines::{self, Stage};
use super::strip::{PointPitches, Spacing, Strip};
use crate::conv::correlation::unravel;
use crate::output::Output;
use crate::parts::{even_part, parts};
use crate::rows::prefetch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, partial_vector};

/// One group of one pass.
#[derive(Clone, Copy)]
pub(super) struct Group<'a> {
    pub tiling: &'a Tiling,
    pub index: usize,
    pub count: usize,
}

/// Tiles that are neighbours along the width.
pub(super) struct Run {
    /// The place of the first among the block's tiles.
    slot: usize,
    tiles: usize,
    item: usize,
    /// The first result position.
    corner: [usize; 3],
}

/// What a strip's window has in common with the image along one axis.
struct Overlap {
    /// Positions of the window that lie inside.
    inside: Range<usize>,
    /// The image position of the first of them.
    first: usize,
}

impl Group<'_> {
    /// The strips that cover some consecutive tiles.
    pub(super) fn runs<S: Simd>(&self, tiles: Range<usize>) -> Vec<Run> {
        let row = self.tiling.counts[3];
        let longest = even_part(row, Strip::<S>::capacity(self.tiling.tiles));
        let mut runs = Vec::new();
        let mut next = tiles.start;
        while next < tiles.end {
            let [item, place @ ..] = unravel(next, self.tiling.counts);
            let len = longest.min(row - place[2]).min(tiles.end - next);
            let corner = std::array::from_fn(|axis| place[axis] * self.tiling.result.window[axis]);
            runs.push(Run { slot: next - tiles.start, tiles: len, item, corner });
            next += len;
        }
        runs
    }

    /// Where a run's strip lies in `image`: its columns, the overlap of each axis, and the offset of
    /// the first position inside, in the first channel of `vector`.
    fn locate<S: Simd>(
        &self,
        image: &TiledImage,
        run: &Run,
        vector: usize,
    ) -> (usize, [Range<usize>; 3], usize) {
        let columns = (run.tiles - 1) * self.tiling.result.window[2] + image.window[2];
        let window = [image.window[0], image.window[1], columns];
        let [depth, height, width] = std::array::from_fn(|axis| {
            let start = image.origin[axis] + run.corner[axis] as isize;
            let before =
                |position: isize| (position - start).clamp(0, window[axis] as isize) as usize;
            Overlap {
                inside: before(0)..before(image.lens[axis] as isize),
                first: start.max(0) as usize,
            }
        });
        let channel = (run.item * self.count + self.index) * image.channels + vector * S::LANES;
        let offset = channel * image.volume()
            + (depth.first * image.lens[1] + height.first) * image.lens[2]
            + width.first;
        (columns, [depth.inside, height.inside, width.inside], offset)
    }

    /// Fills `points` with the transform of each tile of one vector of `values`' channels.
    pub(super) fn expand_image<S: Simd, T: Stage>(
        &self,
        strip: &mut Strip<S>,
        (image, values): (&TiledImage, &[S::Elem]),
        vector: usize,
        runs: &[Run],
        points: &mut [S::Vector],
        pitches: PointPitches,
    ) {
        let simd = strip.simd;
        let lanes = Lanes::of_vector::<S>(vector, image.channels, image.volume());
        let [_, rows, row_len] = image.lens;
        for run in runs {
            let (columns, [depth, height, width], offset) = self.locate::<S>(image, run, vector);
            let [planes, plane_rows, _] = image.window;
            let entries = &mut strip.values()[..planes * plane_rows * columns];
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (z, plane) in entries.chunks_exact_mut(plane_rows * columns).enumerate() {
                        for (y, row) in plane.chunks_exact_mut(columns).enumerate() {
                            if !depth.contains(&z) || !height.contains(&y) || width.is_empty() {
                                zero(simd, row);
                                continue;
                            }
                            let at =
                                offset + ((z - depth.start) * rows + y - height.start) * row_len;
                            for lane in 0..S::LANES {
                                prefetch(values, at + (S::LANES + lane) * lanes.pitch, width.len());
                            }
                            zero(simd, &mut row[..width.start]);
                            zero(simd, &mut row[width.end..]);
                            let inside = &mut row[width.clone()];
                            load_transposed(
                                simd,
                                &values[at..],
                                lanes,
                                inside.len(),
                                |x, column| inside[x] = column,
                            );
                        }
                    }
                },
            );
            let spacing = Spacing { tiles: run.tiles, step: self.tiling.result.window[2] };
            strip.expand::<T>(spacing, &mut points[run.slot * pitches.tile..], pitches);
        }
    }

    /// Writes each tile of one vector of result channels.
    pub(super) fn contract_image<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        (output, bias): (&Output<S::Elem>, Option<&[S::Elem]>),
        vector: usize,
        runs: &[Run],
        points: &[S::Vector],
        pitches: PointPitches,
    ) {
        let simd = strip.simd;
        let image = &self.tiling.result;
        let lanes = Lanes::of_vector::<S>(vector, image.channels, image.volume());
        let [_, rows, row_len] = image.lens;
        let channel = self.index * image.channels + vector * S::LANES;
        let bias =
            bias.map_or(simd.zero(), |bias| partial_vector(simd, &bias[channel..][..lanes.count]));
        for run in runs {
            let (columns, [depth, height, width], offset) = self.locate::<S>(image, run, vector);
            let entries = strip.contract::<lines::Output>(
                run.tiles,
                &points[run.slot * pitches.tile..],
                pitches,
            );
            simd.vectorize(
                #[inline(always)]
                move || {
                    for z in depth {
                        for y in height.clone() {
                            let row = &entries[(z * image.window[1] + y) * columns..][..width.end];
                            let at = offset + (z * rows + y) * row_len;
                            for lane in 0..S::LANES {
                                output.prefetch(at + (S::LANES + lane) * lanes.pitch, row.len());
                            }
                            output.write_transposed(
                                simd,
                                at,
                                lanes,
                                row.len(),
                                #[inline(always)]
                                |x| simd.add(row[x], bias),
                            );
                        }
                    }
                },
            );
        }
    }

    /// Where the kernel that joins a source channel to a vector of result channels starts.
    fn kernels<S: Simd>(&self, source: usize, vector: usize) -> (usize, Lanes) {
        let tiling = self.tiling;
        let [source_pitch, result_pitch] = self.tiling.weight_pitches();
        let group = self.index * tiling.source.channels * tiling.result.channels * tiling.taps();
        let start = group + source * source_pitch + vector * S::LANES * result_pitch;
        (start, Lanes::of_vector::<S>(vector, tiling.result.channels, result_pitch))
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
        for part in parts(sources.clone(), Strip::<S>::capacity(self.tiling.tiles)) {
            let places = tap_places(taps, width, part.len(), self.tiling.adjoint);
            let entries = strip.values();
            let part_sources = part.clone();
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (i, source) in part_sources.enumerate() {
                        let (start, lanes) = self.kernels::<S>(source, vector);
                        let entries = &mut entries[i * width..];
                        load_transposed(simd, &weight[start..], lanes, taps, |tap, column| {
                            entries[places[tap]] = column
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

    /// Writes the gradient of the kernels that join every source channel to one vector.
    pub(super) fn contract_weights<S: Simd>(
        &self,
        strip: &mut Strip<S>,
        output: &Output<S::Elem>,
        vector: usize,
        sources: Range<usize>,
        points: &[S::Vector],
        pitches: PointPitches,
    ) {
        let simd = strip.simd;
        let taps = self.tiling.taps();
        let width = self.tiling.tiles[2].taps();
        for part in parts(sources, Strip::<S>::capacity(self.tiling.tiles)) {
            let places = tap_places(taps, width, part.len(), false);
            let entries = strip.contract::<lines::WeightGrad>(
                part.len(),
                &points[part.start * pitches.tile..],
                pitches,
            );
            simd.vectorize(
                #[inline(always)]
                move || {
                    for (i, source) in part.enumerate() {
                        let (start, lanes) = self.kernels::<S>(source, vector);
                        output.write_transposed(simd, start, lanes, taps, |tap| {
                            entries[i * width + places[tap]]
                        });
                    }
                },
            );
        }
    }
}

/// Where each tap of the first of `kernels` is in a strip.
fn tap_places(taps: usize, width: usize, kernels: usize, reversed: bool) -> [usize; 27] {
    let mut places = [0; 27];
    for (row, places) in places[..taps].chunks_exact_mut(width).enumerate() {
        places.iter_mut().zip(row * kernels * width..).for_each(|(place, column)| *place = column);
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
