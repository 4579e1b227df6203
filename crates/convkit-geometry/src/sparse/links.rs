//! One direction of a kernel map, in the orders that kernels read.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rayon::prelude::*;

use super::SparseError;
use super::tasks::TASK_ROWS;
use crate::require_sparse;

/// The most rows in a set, and the most pairs in a map.
pub const MAX_ROWS: usize = i32::MAX as usize;

pub(super) fn require_countable(what: &str, count: usize) -> Result<(), SparseError> {
    require_sparse!(
        count <= MAX_ROWS,
        PastLimit,
        "{count} {what} are more than the limit of {MAX_ROWS}"
    );
    Ok(())
}

/// For each result row, the source rows that it gathers and the tap of each.
///
/// Every source is below [`Self::source_rows`] and every tap below [`Self::tap_count`]. Kernels
/// rely on that, so nothing outside this module can change the lists.
pub struct Links {
    source_rows: usize,
    tap_count: usize,
    starts: Vec<u32>,
    sources: Vec<u32>,
    taps: Vec<u16>,
    blocks: OnceLock<Vec<TapBlock>>,
    attachments: Mutex<Vec<(u64, Arc<dyn Any + Send + Sync>)>>,
}

/// Pairs sorted by tap.
pub struct TapLists {
    /// Where each tap's pairs start, and then the end.
    pub starts: Vec<u32>,
    /// The source row of each pair.
    pub sources: Vec<u32>,
    /// The result row of each pair, counted from the first of those listed.
    pub results: Vec<u32>,
}

/// The pairs of some consecutive result rows.
pub struct TapBlock {
    /// The result rows.
    pub rows: Range<usize>,
    /// Their pairs.
    pub lists: TapLists,
}

impl TapLists {
    /// The source rows and result rows of one tap.
    pub fn of(&self, tap: usize) -> (&[u32], &[u32]) {
        let pairs = self.starts[tap] as usize..self.starts[tap + 1] as usize;
        (&self.sources[pairs.clone()], &self.results[pairs])
    }
}

impl Links {
    /// Result rows in a [`TapBlock`].
    pub const BLOCK_ROWS: usize = 512;

    pub(super) fn new(
        source_rows: usize,
        tap_count: usize,
        starts: Vec<u32>,
        sources: Vec<u32>,
        taps: Vec<u16>,
    ) -> Self {
        assert!(
            starts.is_sorted()
                && starts.last() == Some(&(sources.len() as u32))
                && taps.len() == sources.len()
        );
        assert!(sources.iter().max().is_none_or(|&source| (source as usize) < source_rows));
        assert!(taps.iter().max().is_none_or(|&tap| usize::from(tap) < tap_count));
        Self {
            source_rows,
            tap_count,
            starts,
            sources,
            taps,
            blocks: OnceLock::new(),
            attachments: Mutex::default(),
        }
    }

    /// From `(result, source, tap)` triples. `pairs` must list at least those of the result rows that
    /// it is given, and the same way on every call. Each row keeps its pairs in that order.
    pub(super) fn from_pairs<I: Iterator<Item = (u32, u32, u16)>>(
        result_rows: usize,
        source_rows: usize,
        tap_count: usize,
        pairs: impl Fn(Range<usize>) -> I + Sync,
    ) -> Self {
        let task_rows = result_rows.div_ceil(rayon::current_num_threads()).max(TASK_ROWS);
        let mut starts = vec![0u32; result_rows + 1];
        starts[1..].par_chunks_mut(task_rows).enumerate().for_each(|(task, counts)| {
            pairs(task * task_rows..(task + 1) * task_rows).for_each(|(result, ..)| {
                if let Some(count) =
                    counts.get_mut((result as usize).wrapping_sub(task * task_rows))
                {
                    *count += 1;
                }
            });
        });
        accumulate(&mut starts);

        let total = starts[result_rows] as usize;
        let mut sources = vec![0; total];
        let mut taps = vec![0; total];
        split_rows(&starts, task_rows, &mut sources, &mut taps).into_par_iter().for_each(
            |(rows, sources, taps)| {
                let mut next: Vec<u32> =
                    starts[rows.clone()].iter().map(|start| start - starts[rows.start]).collect();
                pairs(rows.clone()).for_each(|(result, source, tap)| {
                    if let Some(at) = next.get_mut((result as usize).wrapping_sub(rows.start)) {
                        sources[*at as usize] = source;
                        taps[*at as usize] = tap;
                        *at += 1;
                    }
                });
            },
        );
        Self::new(source_rows, tap_count, starts, sources, taps)
    }

    /// The same pairs the other way. A row's sources are then in rising order.
    pub(super) fn reversed(&self) -> Self {
        // Neighbouring rows mostly read neighbouring sources, so a task can pass over most blocks.
        let block_rows = |block: usize| block * TASK_ROWS..self.rows().min((block + 1) * TASK_ROWS);
        let blocks = (0..self.rows().div_ceil(TASK_ROWS)).into_par_iter();
        let reaches: Vec<_> = blocks.map(|block| self.reach(block_rows(block))).collect();
        let pairs = |wanted: Range<usize>| {
            let meets = move |(_, reach): &(usize, &Range<usize>)| {
                reach.start < wanted.end && wanted.start < reach.end
            };
            let rows = reaches
                .iter()
                .enumerate()
                .filter(meets)
                .flat_map(move |(block, _)| block_rows(block));
            rows.flat_map(|row| {
                self.pairs(row).map(move |pair| (self.sources[pair], row as u32, self.taps[pair]))
            })
        };
        Self::from_pairs(self.source_rows, self.rows(), self.tap_count, pairs)
    }

    /// From the first source row that some `rows` read to the last.
    fn reach(&self, rows: Range<usize>) -> Range<usize> {
        let sources =
            &self.sources[self.starts[rows.start] as usize..self.starts[rows.end] as usize];
        let first = sources.iter().copied().fold(u32::MAX, u32::min);
        let last = sources.iter().copied().fold(0, u32::max);
        first as usize..last as usize + 1
    }

    /// Rows of the result.
    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    /// Rows of the source.
    pub fn source_rows(&self) -> usize {
        self.source_rows
    }

    /// Taps of the kernel.
    pub fn tap_count(&self) -> usize {
        self.tap_count
    }

    /// Where each row's pairs start, and then the end.
    pub fn starts(&self) -> &[u32] {
        &self.starts
    }

    /// The source row of every pair.
    pub fn sources(&self) -> &[u32] {
        &self.sources
    }

    /// The tap of every pair.
    pub fn taps(&self) -> &[u16] {
        &self.taps
    }

    /// The pairs of one result row.
    #[inline]
    pub fn pairs(&self, row: usize) -> Range<usize> {
        self.starts[row] as usize..self.starts[row + 1] as usize
    }

    /// The pairs of `rows`, sorted by tap.
    pub fn by_tap(&self, rows: Range<usize>) -> TapLists {
        let pairs = self.starts[rows.start] as usize..self.starts[rows.end] as usize;
        let mut starts = vec![0; self.tap_count + 1];
        self.taps[pairs.clone()].iter().for_each(|&tap| starts[usize::from(tap) + 1] += 1);
        accumulate(&mut starts);
        let mut next = starts.clone();
        let mut sources = vec![0; pairs.len()];
        let mut results = vec![0; pairs.len()];
        for (result, row) in (0..).zip(rows) {
            for pair in self.pairs(row) {
                let at = &mut next[usize::from(self.taps[pair])];
                sources[*at as usize] = self.sources[pair];
                results[*at as usize] = result;
                *at += 1;
            }
        }
        TapLists { starts, sources, results }
    }

    /// All pairs, in blocks whose results stay in cache. Built on first use.
    pub fn blocks(&self) -> &[TapBlock] {
        get_or_build::<Vec<_>>(&self.blocks, || {
            let rows = |block: usize| {
                block * Self::BLOCK_ROWS..self.rows().min((block + 1) * Self::BLOCK_ROWS)
            };
            let blocks = (0..self.rows().div_ceil(Self::BLOCK_ROWS)).into_par_iter().map(rows);
            blocks
                .map(|rows| TapBlock { lists: self.by_tap(rows.clone()), rows })
                .collect::<Vec<_>>()
        })
    }

    /// A value of which these links keep one for each type and `key`, such as their copy on a device.
    pub fn attachment<T: Any + Send + Sync>(&self, key: u64, build: impl FnOnce() -> T) -> Arc<T> {
        let mut attachments = self.attachments.lock().unwrap_or_else(PoisonError::into_inner);
        let found = attachments
            .iter()
            .filter(|entry| entry.0 == key)
            .find_map(|entry| entry.1.clone().downcast().ok());
        found.unwrap_or_else(|| {
            let built = Arc::new(build());
            attachments.push((key, built.clone()));
            built
        })
    }
}

/// Builds outside the lock: a rayon thread that waits in `build` may take a task that comes back here.
pub(super) fn get_or_build<T>(cell: &OnceLock<T>, build: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let built = build();
        cell.get_or_init(|| built)
    })
}

/// Turns counts into running totals.
pub(super) fn accumulate(counts: &mut [u32]) {
    for i in 1..counts.len() {
        counts[i] += counts[i - 1];
    }
}

/// The pairs of each run of `task_rows` rows.
pub(super) fn split_rows<'a>(
    starts: &[u32],
    task_rows: usize,
    mut sources: &'a mut [u32],
    mut taps: &'a mut [u16],
) -> Vec<(Range<usize>, &'a mut [u32], &'a mut [u16])> {
    let rows = starts.len() - 1;
    let split = |first: usize| {
        let end = rows.min(first + task_rows);
        let len = (starts[end] - starts[first]) as usize;
        Some((first..end, sources.split_off_mut(..len)?, taps.split_off_mut(..len)?))
    };
    (0..rows).step_by(task_rows).filter_map(split).collect()
}
