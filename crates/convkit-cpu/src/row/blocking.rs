//! The cut into bands of channels, blocks of steps, and tasks.

use std::marker::PhantomData;
use std::ops::Range;

use convkit_geometry::Axis;
use convkit_geometry::row::RowGeometry;

use super::filter::{Filter, TILE};
use super::layout::{Band, Layout};
use super::strips::Strips;
use crate::context::Context;
use crate::long_sums::RUN;
use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::prefetch::Prefetcher;
use crate::simd::Simd;
use crate::storage::Values;

/// A constant, so that the weight gradient is summed the same way on any number of threads.
const TASKS: usize = 64;
/// Each tap of the weight gradient takes two running sums over a block.
const LONGEST_BLOCK: usize = 2 * RUN;
/// The most for one staged line. Taps that are far apart each take a block of it.
const LINE_BYTES: usize = 4 << 20;
/// Multiply-adds that take as long as a value's trip from and to memory.
const MEMORY: usize = 24;

pub(super) struct Blocking<S, L> {
    pub simd: S,
    pub context: Context,
    pub geometry: RowGeometry,
    /// Steps to cover in each item.
    steps: usize,
    /// Steps in a block: a whole number of tiles.
    pub block: usize,
    /// Lines in a band.
    pub lines: usize,
    /// Blocks in a task, counted through the items.
    pub split_blocks: usize,
    /// Of the input.
    pub strips: Strips,
    pub filter: Filter,
    layout: PhantomData<fn(L)>,
}

/// One split of the blocks of one band.
pub(super) struct Task {
    pub channels: Range<usize>,
    blocks: Range<usize>,
}

pub(super) struct Block {
    pub input: Band,
    pub output: Band,
    pub steps: Range<usize>,
}

impl<S: Simd, L: Layout<S>> Blocking<S, L> {
    /// Steps in a tile.
    pub(super) const TILE: usize = TILE * S::LANES / L::WIDTH;

    pub(super) fn new(simd: S, context: &Context, geometry: &RowGeometry, steps: usize) -> Self {
        let tuning = L::tuning(&context.tuning.row);
        let time = geometry.time();
        // A block computes its halo again in the backward pass, so that should not outweigh it.
        let halo = (time.kernel - 1) * time.dilation / time.stride;
        let wanted = even_part(steps, tuning.steps.max(halo.min(LONGEST_BLOCK)));
        let (block, strips) = Self::fitting_block(time, wanted);
        let filter = Filter::new::<S>(strips.slots.iter().map(|slot| slot * L::WIDTH).enumerate());

        let all_lines = geometry.channels().div_ceil(L::WIDTH);
        let slot_bytes = L::WIDTH * size_of::<S::Elem>();
        let lines = even_part(all_lines, tuning.bytes / (block.max(strips.len / 2) * slot_bytes));
        let blocks = geometry.batch() * steps.div_ceil(block);
        let tasks =
            (context.tuning.row.splits_bytes / (lines * time.kernel * slot_bytes)).clamp(1, TASKS);
        let split_blocks = blocks.div_ceil(tasks.div_ceil(all_lines.div_ceil(lines))).max(1);
        let geometry = geometry.clone();
        Self {
            simd,
            context: *context,
            geometry,
            steps,
            block,
            lines,
            split_blocks,
            strips,
            filter,
            layout: PhantomData,
        }
    }

    /// About `wanted` steps and their strips, or fewer steps if a line would be too long.
    fn fitting_block(time: Axis, wanted: usize) -> (usize, Strips) {
        let offsets: Vec<isize> = (0..time.kernel).map(|tap| time.tap_offset(tap)).collect();
        let mut block = wanted.next_multiple_of(Self::TILE);
        loop {
            let strips = Strips::new(&offsets, time.stride, block);
            let line_bytes = strips.len * L::WIDTH * size_of::<S::Elem>();
            if line_bytes <= LINE_BYTES || block == Self::TILE {
                return (block, strips);
            }
            block = (block / 2).next_multiple_of(Self::TILE);
        }
    }

    pub(super) fn workers(&self) -> Workers {
        let values = self.geometry.batch() * self.geometry.channels() * self.steps;
        Workers::for_work(
            &self.context,
            values as f64 * (self.geometry.time().kernel + MEMORY) as f64,
        )
    }

    pub(super) fn bands(&self) -> usize {
        self.geometry.channels().div_ceil(self.lines * L::WIDTH)
    }

    pub(super) fn channels_of(&self, band: usize) -> Range<usize> {
        part(self.geometry.channels(), self.lines * L::WIDTH, band)
    }

    pub(super) fn splits(&self) -> usize {
        self.band_blocks().div_ceil(self.split_blocks)
    }

    fn band_blocks(&self) -> usize {
        self.geometry.batch() * self.steps.div_ceil(self.block)
    }

    pub(super) fn task(&self, band: usize, split: usize) -> Task {
        Task {
            channels: self.channels_of(band),
            blocks: part(self.band_blocks(), self.split_blocks, split),
        }
    }

    /// Each block of `task`, with the one after it.
    pub(super) fn blocks(&self, task: &Task) -> impl Iterator<Item = (Block, Option<Block>)> {
        let block =
            |index| task.blocks.contains(&index).then(|| self.block_at(index, &task.channels));
        task.blocks
            .clone()
            .map(move |index| (self.block_at(index, &task.channels), block(index + 1)))
    }

    fn block_at(&self, index: usize, channels: &Range<usize>) -> Block {
        let geometry = &self.geometry;
        let item_blocks = self.steps.div_ceil(self.block);
        let item = index / item_blocks;
        let band = |steps: usize, len: usize| Band {
            channels: channels.clone(),
            origin: item * geometry.channels() * steps,
            pitch: if geometry.channels_first() { steps } else { geometry.channels() },
            len,
        };
        let [input_len, output_len] = geometry.item_lens(item);
        // A tile may reach past the last window, and must not meet a NaN there.
        let input_len = input_len.min(geometry.time().inputs_read(output_len));
        Block {
            input: band(geometry.time().input, input_len),
            output: band(geometry.time().output, output_len),
            steps: part(self.steps, self.block, index % item_blocks),
        }
    }

    /// Fetches roughly the inputs that `block` is the first to read.
    pub(super) fn inputs_of(&self, block: &Block, input: Values<S::Elem>) -> Prefetcher {
        let time = self.geometry.time();
        let lead = time.tap_offset(time.kernel - 1).max(0) as usize;
        let step = |output: usize| (output * time.stride + lead).min(block.input.len);
        let first = if block.steps.start == 0 { 0 } else { step(block.steps.start) };
        input.prefetcher(L::area(&block.input, first..step(block.steps.end)))
    }
}
