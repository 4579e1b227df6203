//! The cut into bands of channels, blocks of steps, and tasks.

use std::marker::PhantomData;
use std::ops::Range;

use convkit_geometry::row::RowGeometry;

use super::filter::{Filter, TILE};
use super::layout::{Band, Layout};
use super::strips::Strips;
use crate::long_sums::RUN;
use crate::parallel::Workers;
use crate::parts::{even_part, part};
use crate::rows::Region;
use crate::simd::Simd;

/// A constant, so that the weight gradient is summed the same way on any number of threads.
const TASKS: usize = 64;
/// Of the weight gradient's sums over all tasks, where a kernel is so long that this matters.
const SUMS_BYTES: usize = 16 << 20;
/// Each tap of the weight gradient takes two running sums over a block.
const LONGEST_BLOCK: usize = 2 * RUN;

pub(super) struct Plan<'a, S, L> {
    pub geometry: &'a RowGeometry,
    /// Steps to cover in each item.
    steps: usize,
    /// Steps in a block: a whole number of tiles.
    pub block: usize,
    /// Lines in a band.
    pub lines: usize,
    /// Blocks in a task, counted through the items.
    share: usize,
    /// Of the input.
    pub strips: Strips,
    pub filter: Filter,
    layout: PhantomData<fn(S, L)>,
}

pub(super) struct Task {
    pub channels: Range<usize>,
    blocks: Range<usize>,
}

pub(super) struct Block {
    pub input: Band,
    pub output: Band,
    pub steps: Range<usize>,
}

impl<'a, S: Simd, L: Layout<S>> Plan<'a, S, L> {
    /// Steps in a tile.
    pub(super) const TILE: usize = TILE * S::LANES / L::WIDTH;

    pub(super) fn new(geometry: &'a RowGeometry, steps: usize) -> Self {
        let time = geometry.time();
        // A block computes its halo again in the backward pass, so that should not outweigh it.
        let halo = (time.kernel - 1) * time.dilation / time.stride;
        let block =
            even_part(steps, L::BLOCK.max(halo.min(LONGEST_BLOCK))).next_multiple_of(Self::TILE);
        let offsets: Vec<isize> = (0..time.kernel).map(|tap| time.tap_offset(tap)).collect();
        let strips = Strips::new(&offsets, time.stride, block);
        let filter = Filter::new::<S>(strips.slots.iter().map(|slot| slot * L::WIDTH).enumerate());

        let all_lines = geometry.channels().div_ceil(L::WIDTH);
        let slots = block.max(strips.len / 2);
        let lines = even_part(all_lines, L::BAND_BYTES / (slots * L::WIDTH * size_of::<S::Elem>()));
        let blocks = geometry.batch() * steps.div_ceil(block);
        let tasks =
            (SUMS_BYTES / (lines * L::WIDTH * time.kernel * size_of::<S::Elem>())).clamp(1, TASKS);
        let share = blocks.div_ceil(tasks.div_ceil(all_lines.div_ceil(lines))).max(1);
        Self { geometry, steps, block, lines, share, strips, filter, layout: PhantomData }
    }

    pub(super) fn workers(&self) -> Workers {
        /// Multiply-adds that take as long as a value's trip from and to memory.
        const MEMORY: usize = 24;
        let values = self.geometry.batch() * self.geometry.channels() * self.steps;
        Workers::for_work(values as f64 * (self.geometry.time().kernel + MEMORY) as f64)
            .with_scratch(4 * self.lines * self.strips.len * L::WIDTH * size_of::<S::Elem>())
    }

    pub(super) fn tasks(&self) -> impl ExactSizeIterator<Item = Task> + Send + use<S, L> {
        let channels = self.geometry.channels();
        let width = self.lines * L::WIDTH;
        let share = self.share;
        let bands = channels.div_ceil(width);
        let blocks = self.geometry.batch() * self.steps.div_ceil(self.block);
        (0..bands * blocks.div_ceil(share)).map(move |task| Task {
            channels: part(channels, width, task % bands),
            blocks: part(blocks, share, task / bands),
        })
    }

    /// Each block of `task`, with the one after it.
    pub(super) fn blocks(&self, task: &Task) -> impl Iterator<Item = (Block, Option<Block>)> {
        let geometry = self.geometry;
        let per_item = self.steps.div_ceil(self.block);
        let block = move |index: usize| {
            let item = index / per_item;
            let channels = geometry.channels();
            let band = |steps: usize, len: usize| Band {
                channels: task.channels.clone(),
                origin: item * channels * steps,
                pitch: if geometry.channels_first() { steps } else { channels },
                len,
            };
            let [input_len, output_len] = geometry.item_lens(item);
            // A tile may reach past the last window, and must not meet a NaN there.
            let input_len = input_len.min(geometry.time().inputs_read(output_len));
            Block {
                input: band(geometry.time().input, input_len),
                output: band(geometry.time().output, output_len),
                steps: part(self.steps, self.block, index % per_item),
            }
        };
        (task.blocks.clone()).map(move |index| {
            (block(index), (index + 1 < task.blocks.end).then(|| block(index + 1)))
        })
    }

    /// Roughly the inputs that `block` is the first to read.
    pub(super) fn inputs_of(&self, block: &Block, input: &[S::Elem]) -> Region {
        let time = self.geometry.time();
        let lead = time.tap_offset(time.kernel - 1).max(0) as usize;
        let step = |output: usize| (output * time.stride + lead).min(block.input.len);
        let first = if block.steps.start == 0 { 0 } else { step(block.steps.start) };
        L::region(input.as_ptr(), &block.input, first..step(block.steps.end))
    }
}
