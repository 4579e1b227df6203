//! Split-K: a long sum is cut into splits, which threads compute apart, and which are then added.
//!
//! A weight gradient has few results and long sums, so its results alone would leave threads idle.
//! The splits depend only on the shapes, and are added in order, so the threads change no bit.

use std::ops::Range;

use crate::context::Context;
use crate::float::Float;
use crate::long_sums::LongSums;
use crate::parallel::{Sharing, Workers};
use crate::parts::parts;
use crate::scratch::Scratch;

/// Multiply-adds that take as long as adding one partial sum from memory.
const ADDITION_WORK: f64 = 8.0;

/// How the sums and their terms are cut.
#[derive(Clone, Copy)]
pub(crate) struct Splitting {
    /// The parts that the terms of each sum are cut into.
    pub splits: usize,
    /// The parts that the sums are cut into.
    pub tiles: usize,
    /// Sums in a tile.
    pub tile_len: usize,
    /// Tiles that one task sums over one split.
    pub task_tiles: usize,
    /// Whether to add the splits as [`LongSums`], which more than a hundred of them need.
    pub compensated: bool,
}

pub(crate) struct SplitSum {
    pub splitting: Splitting,
    summing: Workers,
    adding: Workers,
    scratch_bytes: usize,
}

/// One split of some tiles.
pub(crate) struct Task {
    pub split: usize,
    pub tiles: Range<usize>,
}

impl SplitSum {
    /// For sums of type `T`, by `workers` that each need `worker_bytes` of their own.
    pub(crate) fn new<T>(
        context: &Context,
        splitting: Splitting,
        workers: Workers,
        worker_bytes: usize,
    ) -> Self {
        let Splitting { splits, tiles, tile_len, task_tiles, .. } = splitting;
        let partial_sums = if splits == 1 { 0 } else { splits * tiles * tile_len };
        let own_sums = if splits == 1 { task_tiles * tile_len } else { 0 };
        let summing = workers.with_scratch(worker_bytes + own_sums * size_of::<T>());
        let adding = Workers::for_work(context, ADDITION_WORK * partial_sums as f64);
        let scratch_bytes = summing.scratch_bytes() + partial_sums * size_of::<T>();
        Self { splitting, summing, adding, scratch_bytes }
    }

    pub(crate) fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    pub(crate) fn sharing(&self) -> Sharing {
        let Splitting { splits, tiles, task_tiles, .. } = self.splitting;
        self.summing.sharing(splits * tiles.div_ceil(task_tiles))
    }

    /// Has `accumulate` overwrite the sums of each task, and hands the totals of each tile to `write`,
    /// once.
    pub(crate) fn run<T: Float, W>(
        &self,
        worker: impl Fn() -> W + Sync,
        accumulate: impl Fn(&mut W, Task, &mut [T]) + Sync,
        write: impl Fn(usize, &[T]) + Sync,
    ) {
        let Splitting { splits, tiles, tile_len, task_tiles, .. } = self.splitting;
        if splits == 1 {
            // A task's sums are the totals, so no buffer as large as the result is needed.
            let state = || (worker(), Scratch::new(task_tiles * tile_len));
            return self.summing.for_each_with(
                parts(0..tiles, task_tiles),
                state,
                |(worker, sums), tiles| {
                    let sums = &mut sums[..tiles.len() * tile_len];
                    accumulate(worker, Task { split: 0, tiles: tiles.clone() }, sums);
                    tiles.zip(sums.chunks(tile_len)).for_each(|(tile, totals)| write(tile, totals));
                },
            );
        }

        let mut sums = Scratch::new(splits * tiles * tile_len);
        let mut tasks = Vec::new();
        for (split, sums) in sums.chunks_mut(tiles * tile_len).enumerate() {
            let own = parts(0..tiles, task_tiles).map(|tiles| Task { split, tiles });
            tasks.extend(own.zip(sums.chunks_mut(task_tiles * tile_len)));
        }
        self.summing.for_each_with(tasks.into_iter(), worker, |worker, (task, sums)| {
            accumulate(worker, task, sums)
        });

        let (first_split, later_splits) = sums.split_at_mut(tiles * tile_len);
        self.adding.for_each(first_split.chunks_mut(tile_len).enumerate(), |(tile, totals)| {
            let later = later_splits.chunks(tile_len).skip(tile).step_by(tiles);
            self.add_in_order(totals, later);
            write(tile, totals);
        });
    }

    fn add_in_order<'a, T: Float>(&self, totals: &mut [T], splits: impl Iterator<Item = &'a [T]>) {
        let mut long_sums = LongSums::<T>::new();
        for sums in splits {
            if self.splitting.compensated {
                long_sums.make_room(1, totals);
            }
            totals.iter_mut().zip(sums).for_each(|(total, sum)| *total += *sum);
        }
        long_sums.finish(totals);
    }
}
