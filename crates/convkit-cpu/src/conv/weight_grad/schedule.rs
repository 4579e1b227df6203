//! The tasks that both kernels share.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::operator::Output as Outputs;

use crate::context::Context;
use crate::conv::blocking::{Block, Blocking};
use crate::conv::correlation::Correlation;
use crate::conv::slab::SlabLayout;
use crate::float::Float;
use crate::index::Table;
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{even_part, part, unravel};
use crate::split_sum::{SplitSum, Splitting, Task};
use crate::storage::Stored;

const MOST_TASKS: usize = 192;

pub(super) struct Schedule {
    context: Context,
    pub correlation: Correlation,
    pub blocking: Blocking,
    pub slab: SlabLayout,
    /// Slab offset of each tap of each source channel.
    pub taps: Table,
    /// Source channels in a tile.
    pub chunk: usize,
    /// Result channels in a tile.
    tile_channels: usize,
    /// Blocks in a split.
    pub split_blocks: usize,
}

/// The kernels that join some source channels of a group to some of its result channels.
pub(super) struct Tile {
    pub group: usize,
    pub sources: Range<usize>,
    pub results: Range<usize>,
}

impl Schedule {
    /// With blocks of `cells`, for `work` multiply-adds in all.
    pub(super) fn new<T>(
        context: &Context,
        correlation: Correlation,
        cells: usize,
        tile_channels: usize,
        work: f64,
    ) -> Self {
        let tuning = context.tuning.weight_grad;
        let blocking = Blocking::new(&correlation, cells);
        let slab = SlabLayout::new(&correlation, blocking.size);
        let chunk =
            (tuning.task_rows / correlation.taps).min(tuning.slab_bytes / slab.bytes::<T>(1));
        let chunk = even_part(correlation.source_channels, chunk);
        let taps = slab.phases(&correlation, chunk).remove(0).offsets;
        let blocks = blocking.len();
        let unsplit = Self {
            context: *context,
            correlation,
            blocking,
            slab,
            taps,
            chunk,
            tile_channels,
            split_blocks: blocks,
        };

        let tasks = ((work / tuning.task_work) as usize).min(MOST_TASKS);
        let split_bytes = unsplit.tiles() * unsplit.tile_len() * size_of::<T>();
        let splits = tasks.div_ceil(unsplit.tiles()).min(context.tuning.splits_bytes / split_bytes);
        Self { split_blocks: blocks.div_ceil(splits.max(1)), ..unsplit }
    }

    /// For workers that each hold a slab and `worker_bytes`.
    pub(super) fn split_sum<T>(&self, worker_bytes: usize) -> SplitSum {
        let splitting = Splitting {
            splits: self.blocking.len().div_ceil(self.split_blocks),
            tiles: self.tiles(),
            tile_len: self.tile_len(),
            task_tiles: 1,
            compensated: true,
        };
        let workers = Workers::for_work(&self.context, self.correlation.multiply_adds);
        SplitSum::new::<T>(
            &self.context,
            splitting,
            workers,
            worker_bytes + self.slab.bytes::<T>(self.chunk),
        )
    }

    /// Groups, chunks of source channels and parts of the result channels.
    fn grid(&self) -> [usize; 3] {
        let Correlation { groups, source_channels, result_channels, .. } = self.correlation;
        [groups, source_channels.div_ceil(self.chunk), result_channels.div_ceil(self.tile_channels)]
    }

    fn tiles(&self) -> usize {
        self.grid().iter().product()
    }

    /// Sums in a tile.
    pub(super) fn tile_len(&self) -> usize {
        self.chunk * self.correlation.taps * self.tile_channels
    }

    fn tile(&self, index: usize) -> Tile {
        let [group, chunk, results] = unravel(index, self.grid());
        Tile {
            group,
            sources: part(self.correlation.source_channels, self.chunk, chunk),
            results: part(self.correlation.result_channels, self.tile_channels, results),
        }
    }

    /// The tile and the blocks of a task.
    pub(super) fn task(&self, task: &Task) -> (Tile, impl Iterator<Item = Block> + use<'_>) {
        let blocks = part(self.blocking.len(), self.split_blocks, task.split);
        (self.tile(task.tiles.start), blocks.map(|block| self.blocking.block(block)))
    }

    /// The tile's source channels, numbered across groups.
    pub(super) fn slab_channels(&self, tile: &Tile) -> Range<usize> {
        let first = tile.group * self.correlation.source_channels;
        first + tile.sources.start..first + tile.sources.end
    }

    /// Has `accumulate` fill each task's sums, adds the splits, and has `write` store the totals.
    ///
    /// `write` gets a region with one row for each of the tile's result channels.
    ///
    /// # Safety
    ///
    /// `write` must write all of its region.
    pub(super) unsafe fn run<T: Float, W>(
        &self,
        split_sum: &SplitSum,
        worker: impl Fn() -> W + Sync,
        accumulate: impl Fn(&mut W, Task, &mut [T]) + Sync,
        write: impl Fn(&[T], Region<T>) + Sync,
    ) -> Outputs<Stored<T>> {
        let correlation = &self.correlation;
        let output = Output::new(&self.context, correlation.kernel_start(correlation.groups, 0, 0));
        split_sum.run(worker, accumulate, |tile, totals| {
            let Tile { group, sources, results } = self.tile(tile);
            let area = correlation.kernels_area(group, sources, results);
            // SAFETY: tiles do not overlap, and each comes here once.
            write(totals, unsafe { output.region(area) });
        });
        // SAFETY: the tiles cover the weight, and the caller vouches for `write`.
        Outputs { output: Stored::Full(unsafe { output.finish() }) }
    }
}
