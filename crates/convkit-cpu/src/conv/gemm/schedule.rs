//! How the product is cut into blocks of cells, chunks of source channels and parts of the result's.

use std::ops::{Deref, Range};

use super::panel::{Line, Panel, Unfolding};
use super::terms::Terms;
use super::tile::{tile_rows, tile_vectors};
use crate::conv::correlation::{Correlation, volume};
use crate::index::Table;
use crate::long_sums::{ADDITIONS, RUN};
use crate::parallel::Workers;
use crate::parts::{even_part, part, unravel};
use crate::prefetch::CACHE_LINE;
use crate::simd::Simd;
use crate::tuning;

/// The most taps, and the most phases. They bound a panel of one channel and the sums of one tile.
const MOST_TAPS: usize = 4096;
/// With fewer terms, adding up the lanes of a dot product costs more than a wasted vector.
const FEWEST_DOT_TERMS: usize = 64;

/// Steps of a microkernel that repay beginning a tile of channels.
const TILE_STEPS: usize = 1024;
/// The sums of such a tile: a part of L1.
const TILE_BYTES: usize = 16 << 10;
/// Rows that are a multiple of this apart compete for the same few sets of a cache.
const ALIASING_BYTES: usize = 4 << 10;

/// Whether this kernel can do `correlation`. It keeps no totals, so its sums must not be long.
pub(in crate::conv) fn fits(correlation: &Correlation) -> bool {
    correlation.taps.max(volume(correlation.phases())) <= MOST_TAPS
        && correlation.source_channels * correlation.taps.div_ceil(volume(correlation.phases()))
            <= ADDITIONS / 2 * RUN
}

pub(super) struct Schedule {
    /// Its pitch is also that of the sums.
    unfolding: Unfolding,
    /// Of the whole batch.
    cells: usize,
    /// The last few cells, which would leave most of a vector empty. Each is a dot product.
    leftover: usize,
    /// Cells across a register tile.
    tile_cells: usize,
    blocks: usize,
    /// For each class, where the rows that it reads start in a panel.
    rows: Vec<Table>,
    /// The same in a panel that is a [`Line`].
    line_rows: Vec<Table>,
    /// Result channels that are summed and stored together.
    pub tile_channels: usize,
    pub task_channels: usize,
}

/// Its fields are read as the schedule's own.
impl Deref for Schedule {
    type Target = Unfolding;

    fn deref(&self) -> &Unfolding {
        &self.unfolding
    }
}

/// One block of some result channels of one group.
#[derive(Clone)]
pub(super) struct Task {
    pub group: usize,
    pub cells: Range<usize>,
    /// The last of those cells that are dot products.
    pub leftover: usize,
    pub channels: Range<usize>,
}

impl Schedule {
    pub(super) fn new<S: Simd>(
        correlation: Correlation,
        workers: Workers,
        tuning: tuning::Gemm,
    ) -> Self {
        let Correlation { groups, source_channels, result_channels, .. } = correlation;
        let terms = Terms::new(&correlation);
        let shifts = terms.shifts.len().max(1);
        let cells = volume(correlation.cells());
        let tile_cells = tile_vectors::<S>() * S::LANES;

        // These two fix the order of the sums, so they must not depend on the thread count.
        let chunk = even_part(source_channels, tuning.panel_rows / shifts);
        let is_few = cells % S::LANES <= S::LANES / 4 && chunk * shifts >= FEWEST_DOT_TERMS;
        let leftover = if is_few { cells % S::LANES } else { 0 };

        let tile_channels = tile_channels(&terms, tile_rows::<S>()).min(result_channels);
        let cell_bytes = terms.phases.len() * size_of::<S::Elem>();
        let fitting_cells = (tuning.panel_bytes / (chunk * shifts * size_of::<S::Elem>()))
            .min(tuning.sums_bytes / (tile_channels * cell_bytes))
            .min(tuning.most_cells * tuning.lengthening(chunk * shifts));
        let tiles = (cells - leftover).div_ceil(tile_cells).max(1);
        let shared_blocks =
            workers.balanced_tasks().div_ceil(groups).min(cells / tuning.fewest_cells);
        let blocks = tiles.div_ceil((fitting_cells / tile_cells).max(1)).max(shared_blocks);
        let blocks = blocks
            .next_multiple_of(if groups == 1 && blocks > workers.count() {
                workers.count()
            } else {
                1
            })
            .min(tiles);
        let pitch = Unfolding::pitch::<S>(tiles.div_ceil(blocks) * tile_vectors::<S>());

        // Where a tile has few steps, several share the cost of beginning.
        let steps = chunk * shifts * tiles.div_ceil(blocks);
        let together = (TILE_STEPS / steps).min(TILE_BYTES / (tile_channels * cell_bytes * pitch));
        let tile_channels = (tile_channels * together.max(1)).min(result_channels);

        // Tasks of one block share its panel, unless that is unfolded chunk by chunk.
        let channel_tiles = result_channels.div_ceil(tile_channels);
        let (tasks, fitting_tiles) = match chunk < source_channels {
            true => (workers.count(), tuning.sums_bytes / (tile_channels * cell_bytes * pitch)),
            false => (workers.balanced_tasks(), channel_tiles),
        };
        let balanced_tiles = channel_tiles.div_ceil(tasks.div_ceil(groups * blocks));
        let task_tiles = even_part(channel_tiles, balanced_tiles.min(fitting_tiles));

        let rows = terms.rows(chunk, |channel, shift| (channel * shifts + shift) * pitch);
        let line = line::<S>(&correlation, &terms, pitch);
        let line_rows = line.as_ref().map_or_else(Vec::new, |line| {
            let row_pitch =
                if line.is_in_place { correlation.source().channel_pitch } else { shifts * pitch };
            terms.rows(chunk, |channel, shift| {
                channel * row_pitch + terms.shifts[shift][3].abs_diff(line.first)
            })
        });
        let task_channels = task_tiles * tile_channels;
        let unfolding = Unfolding { correlation, terms, chunk, pitch, line };
        Self {
            unfolding,
            cells,
            leftover,
            tile_cells,
            blocks,
            rows,
            line_rows,
            tile_channels,
            task_channels,
        }
    }

    /// For each class, where the rows that it reads start in `panel`.
    pub(super) fn rows<S: Simd>(&self, panel: &Panel<S>) -> &[Table] {
        if panel.is_line { &self.line_rows } else { &self.rows }
    }

    pub(super) fn is_chunked(&self) -> bool {
        self.chunk < self.correlation.source_channels
    }

    /// Elements of the leftover cells' columns, for every class.
    pub(super) fn columns_len(&self) -> usize {
        self.leftover
            * self.chunk
            * self.terms.classes.iter().map(|class| class.shifts.len()).sum::<usize>()
    }

    /// Elements of the sums that a task holds at one time.
    pub(super) fn sums_len(&self) -> usize {
        let channels = if self.is_chunked() { self.task_channels } else { self.tile_channels };
        channels * self.terms.phases.len() * self.pitch
    }

    fn grid(&self) -> [usize; 3] {
        [
            self.correlation.groups,
            self.blocks,
            self.correlation.result_channels.div_ceil(self.task_channels),
        ]
    }

    pub(super) fn tasks(&self) -> usize {
        self.grid().iter().product()
    }

    pub(super) fn task(&self, index: usize) -> Task {
        let [group, block, channels] = unravel(index, self.grid());
        let tiles = (self.cells - self.leftover).div_ceil(self.tile_cells);
        let start = |block: usize| {
            (block as u128 * tiles as u128 / self.blocks as u128) as usize * self.tile_cells
        };
        let is_last = block + 1 == self.blocks;
        Task {
            group,
            cells: start(block)..if is_last { self.cells } else { start(block + 1) },
            leftover: if is_last { self.leftover } else { 0 },
            channels: part(self.correlation.result_channels, self.task_channels, channels),
        }
    }
}

/// The layout of a block within one line, if that saves any copying.
fn line<S: Simd>(correlation: &Correlation, terms: &Terms, pitch: usize) -> Option<Line> {
    let width = &correlation.lines[3];
    let (first, last) = width.reach().into_inner();
    let halo = first.abs_diff(last);
    let shifts = terms.shifts.len();
    let is_along_width = terms.shifts.iter().all(|shift| shift[..3] == terms.shifts[0][..3]);
    let fits = is_along_width && width.step == 1 && halo + pitch <= shifts * pitch;
    let is_in_place = shifts == 1 && !repays_a_copy::<S>(correlation, terms);
    (fits && (is_in_place || shifts > 1)).then_some(Line { first, halo, is_in_place })
}

/// Whether the source is read so often that an aligned copy of it repays its cost.
fn repays_a_copy<S: Simd>(correlation: &Correlation, terms: &Terms) -> bool {
    let readings = (correlation.result_channels * terms.phases.len()).div_ceil(tile_rows::<S>());
    let channel_bytes = correlation.source().channel_pitch * size_of::<S::Elem>();
    // A tile of one cache line reads two of them where the source is not aligned.
    let is_narrow = tile_vectors::<S>() * size_of::<S::Vector>() <= CACHE_LINE;
    match readings {
        1 => false,
        _ if channel_bytes.is_multiple_of(ALIASING_BYTES) => true,
        _ => readings > if is_narrow { 3 } else { 16 },
    }
}

/// The fewest channels whose phases fill whole register tiles of `rows` in every class.
fn tile_channels(terms: &Terms, rows: usize) -> usize {
    let fills = |channels: &usize| {
        terms.classes.iter().all(|class| (channels * class.phases).is_multiple_of(rows))
    };
    (1..rows).find(fills).unwrap_or(rows)
}
