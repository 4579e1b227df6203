//! Cuts a tensor into strips of neighbouring sets, and moves those to and from vectors.
//!
//! The tensor is seen as `[items, outer, sets, inner]`. The `outer * inner` values of a set are its
//! *members*. Gamma and beta are seen as `[columns, rows]`: a set has one column, and its members go
//! through the rows.
//!
//! | Sets | `items` | `outer` | `sets` | `inner` | `columns` | `rows` |
//! |---|---|---|---|---|---|---|
//! | Groups | 1 | 1 | batch * groups | a group | groups | a group's channels |
//! | Channels | 1 | batch | channels | a plane | channels | 1 |
//! | Positions | batch | channels | a plane | 1 | 1 | channels |

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::norm::{NormGeometry, Sets};

use crate::context::Context;
use crate::long_sums::RUN;
use crate::output::Region;
use crate::parallel::Workers;
use crate::parts::{Area, even_part, part, parts};
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};

pub(in crate::norm) const NAME: &str = "SetLanes";
/// The most vectors across a strip.
pub(super) const MOST_VECTORS: usize = 16;
/// The largest plane that is transposed.
const LARGEST_PLANE: usize = 256;
/// The most channels in a group, which bounds the tables of gamma and beta.
const MOST_ROWS: usize = 16_384;
/// Vectors in a strip that stays in the first-level cache.
const SMALL_STRIP: usize = 256;
/// The most vectors that are staged at once. Longer sets are staged again for each pass.
const LARGEST_CHUNK: usize = 4096;
/// Neighbouring values that are worth fetching from one place.
const SEGMENT: usize = 256;
/// Segments ahead that memory is fetched.
const AHEAD: usize = 4;
/// The most values that are fetched ahead at once.
const MOST_PREFETCHED: usize = 4096;
/// Values in a task, unless one strip has more.
const TASK_VALUES: usize = 32 << 10;
/// The fewest positions in a task, since each task hands back a sum for every channel.
const TASK_POSITIONS: usize = 64;
/// Multiply-adds that take as long as a value's trip from memory.
const MEMORY: f64 = 24.0;

/// Whether the kernels can do this norm.
pub(in crate::norm) fn fits(geometry: &NormGeometry) -> bool {
    let [_, channels, positions] = geometry.layout();
    match geometry.sets() {
        Sets::Groups(groups) => positions <= LARGEST_PLANE && channels / groups <= MOST_ROWS,
        Sets::Channels | Sets::Fixed => positions <= LARGEST_PLANE,
        Sets::Positions => true,
    }
}

pub(super) struct Strips<S> {
    pub simd: S,
    pub context: Context,
    pub geometry: NormGeometry,
    items: usize,
    outer: usize,
    sets: usize,
    inner: usize,
    pub columns: usize,
    pub rows: usize,
    /// Neighbouring members that share a row. With one row, it is as many as one sum may take.
    pub run: usize,
    /// Sets in a strip.
    width: usize,
    /// Members that are staged together.
    chunk: usize,
    task_strips: usize,
}

/// Neighbouring sets of one item.
pub(super) struct Strip {
    /// Counted through all the items.
    pub sets: Range<usize>,
    /// Where its first member is in the tensor.
    start: usize,
    pub vectors: usize,
}

impl<S: Simd> Strips<S> {
    /// For a pass that reads each set twice, and so keeps as much of it staged as it can.
    pub(super) fn of_whole_sets(simd: S, geometry: &NormGeometry, context: &Context) -> Self {
        Self::new(simd, geometry, context, true)
    }

    /// For a pass that reads each value once, and so stages little at a time.
    pub(super) fn of_small_chunks(simd: S, geometry: &NormGeometry, context: &Context) -> Self {
        Self::new(simd, geometry, context, false)
    }

    fn new(simd: S, geometry: &NormGeometry, context: &Context, keeps_sets: bool) -> Self {
        let [batch, channels, positions] = geometry.layout();
        let members = geometry.set_len();
        let ([items, outer, sets, inner], columns) = match geometry.sets() {
            Sets::Groups(groups) => ([1, 1, batch * groups, members], groups),
            Sets::Channels | Sets::Fixed => ([1, batch, channels, positions], channels),
            Sets::Positions if positions == 1 => ([1, 1, batch, channels], 1),
            Sets::Positions => ([batch, channels, positions, 1], 1),
        };
        let rows = channels / columns;
        let is_by_position = geometry.sets() == Sets::Positions;
        let unit = if is_by_position { 1 } else { positions };
        let wanted =
            (SMALL_STRIP / members).max(SEGMENT.div_ceil(S::LANES * inner)).min(MOST_VECTORS);
        let most_members = if keeps_sets { LARGEST_CHUNK } else { SMALL_STRIP / wanted };
        let chunk = unit * even_part(members / unit, most_members / unit);
        let width = (S::LANES * wanted.min(LARGEST_CHUNK / chunk)).min(sets);
        let fewest_sets = if is_by_position { TASK_POSITIONS } else { 1 };
        // The last strip of each item may be narrower.
        let mean_width = sets / sets.div_ceil(width);
        Self {
            simd,
            context: *context,
            geometry: geometry.clone(),
            items,
            outer,
            sets,
            inner,
            columns,
            rows,
            run: if rows == 1 { RUN } else { unit },
            width,
            chunk,
            task_strips: (TASK_VALUES / members).max(fewest_sets).div_ceil(mean_width),
        }
    }

    /// Threads that each hold this many `buffers`, and `other_bytes`.
    pub(super) fn workers(&self, buffers: usize, other_bytes: usize) -> Workers {
        let values = self.geometry.set_count() * self.members();
        let bytes = buffers * self.buffer_len() * size_of::<S::Vector>() + other_bytes;
        Workers::for_work(&self.context, MEMORY * values as f64).with_scratch(bytes)
    }

    /// Room for one chunk of one strip.
    pub(super) fn buffer(&self) -> Scratch<S::Vector> {
        Scratch::new(self.buffer_len())
    }

    fn buffer_len(&self) -> usize {
        self.width.div_ceil(S::LANES) * self.chunk
    }

    pub(super) fn members(&self) -> usize {
        self.outer * self.inner
    }

    pub(super) fn chunks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        parts(0..self.members(), self.chunk)
    }

    /// Whether a strip that was staged for one pass is still there for the next.
    pub(super) fn is_one_chunk(&self) -> bool {
        self.chunk == self.members()
    }

    /// The strips of each task. They depend on the shape alone.
    pub(super) fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<S> {
        parts(0..self.items * self.sets.div_ceil(self.width), self.task_strips)
    }

    /// The most sets in one task.
    pub(super) fn task_sets(&self) -> usize {
        self.task_strips * self.width
    }

    pub(super) fn sets_of(&self, strips: &Range<usize>) -> Range<usize> {
        self.get(strips.start).sets.start..self.get(strips.end - 1).sets.end
    }

    pub(super) fn get(&self, index: usize) -> Strip {
        let per_item = self.sets.div_ceil(self.width);
        let first = index / per_item * self.sets;
        let own = part(self.sets, self.width, index % per_item);
        Strip {
            start: first * self.members() + own.start * self.inner,
            vectors: own.len().div_ceil(S::LANES),
            sets: first + own.start..first + own.end,
        }
    }

    /// The values of `strip` in the tensor.
    pub(super) fn area(&self, strip: &Strip) -> Area {
        let len = strip.sets.len() * self.inner;
        Area { start: strip.start, rows: self.outer, pitch: self.sets * self.inner, len }
    }

    /// Each outer index that a `chunk` of members has, with its inner indices.
    #[inline(always)]
    fn segments(&self, chunk: &Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let (outers, inners) = match self.outer {
            1 => (0..1, chunk.clone()),
            _ => (chunk.start / self.inner..chunk.end / self.inner, 0..self.inner),
        };
        outers.map(move |outer| (outer, inners.clone()))
    }

    /// Loads one `chunk` of `strip` as `[vector, member]`. Lanes past its last set are zero.
    pub(super) fn load<'b>(
        &self,
        tensor: &[S::Elem],
        strip: &Strip,
        chunk: &Range<usize>,
        buffer: &'b mut [S::Vector],
    ) -> &'b mut [S::Vector] {
        let Self { simd, inner, .. } = *self;
        let area = self.area(strip);
        let len = chunk.len();
        let staged = &mut buffer[..strip.vectors * len];
        // The next strip if strips are contiguous, or else a later segment of this one.
        let ahead = if self.outer == 1 { area.len } else { AHEAD * area.pitch };
        simd.vectorize(
            #[inline(always)]
            || {
                for (index, (outer, inners)) in self.segments(chunk).enumerate() {
                    let first = area.start + outer * area.pitch + inners.start;
                    if inners.len() == inner {
                        prefetch(tensor, first + ahead, area.len.min(MOST_PREFETCHED));
                    }
                    let mut slots =
                        staged.chunks_exact_mut(len).map(|all| &mut all[index * inner..]);
                    let mut loaded = 0;
                    if inner == 1 {
                        for (values, slots) in
                            tensor[first..][..area.len].chunks_exact(S::LANES).zip(&mut slots)
                        {
                            slots[0] = simd.load(values);
                        }
                        loaded = area.len / S::LANES;
                    }
                    for (vector, slots) in (loaded..).zip(slots) {
                        let lanes = Lanes::of_vector::<S>(vector, strip.sets.len(), inner);
                        let values = &tensor[first + vector * S::LANES * inner..];
                        load_transposed(simd, values, lanes, inners.len(), |i, v| slots[i] = v);
                    }
                }
            },
        );
        staged
    }

    /// The inverse of [`Self::load`], into the `region` of the strip. It works in `spare`.
    pub(super) fn store(
        &self,
        staged: &[S::Vector],
        strip: &Strip,
        chunk: &Range<usize>,
        spare: &mut [S::Vector],
        region: &mut Region<S::Elem>,
    ) {
        let Self { simd, inner, .. } = *self;
        let spare: &mut [S::Elem] = cast_slice_mut(spare);
        simd.vectorize(
            #[inline(always)]
            || {
                for (index, (outer, inners)) in self.segments(chunk).enumerate() {
                    let len = inners.len();
                    let vectors = staged.chunks_exact(chunk.len()).map(|all| &all[index * inner..]);
                    if len == 1 {
                        for (slots, results) in vectors.zip(spare.chunks_exact_mut(S::LANES)) {
                            simd.store(results, slots[0]);
                        }
                    } else {
                        for (slots, results) in vectors.zip(spare.chunks_exact_mut(S::LANES * len))
                        {
                            let lanes = Lanes { count: S::LANES, pitch: len };
                            write_transposed(simd, results, lanes, len, |i| slots[i]);
                        }
                    }
                    let results = &spare[..strip.sets.len() * len];
                    if len == inner {
                        // The next strip if strips are contiguous, or else a later segment of this one.
                        let (row, column) =
                            if self.outer == 1 { (0, results.len()) } else { (outer + AHEAD, 0) };
                        region.prefetch(row, column, results.len());
                        region.write::<S>(outer, 0, results);
                    } else {
                        for (set, results) in results.chunks_exact(len).enumerate() {
                            region.write::<S>(outer, set * inner + inners.start, results);
                        }
                    }
                }
            },
        );
    }
}
