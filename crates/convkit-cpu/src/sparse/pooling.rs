//! The loop over result rows that every pool shares.

use std::ops::Range;

use convkit_geometry::sparse::{Links, Map, PoolGeometry};

use crate::allocator::HUGE_PAGE;
use crate::context::Context;
use crate::float::Float;
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(super) const NAME: &str = "Gather";
/// Pairs between a row's prefetch and its use: enough to cover a trip to memory.
const LOOKAHEAD: usize = 16;
/// Multiply-adds that take as long as gathering one value.
const GATHER_WORK: f64 = 8.0;

/// A tensor `[rows, channels]`.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a, T> {
    pub values: &'a [T],
    pub channels: usize,
}

impl<'a, T> Rows<'a, T> {
    #[inline(always)]
    pub(super) fn row(self, row: u32) -> &'a [T] {
        &self.values[row as usize * self.channels..][..self.channels]
    }
}

/// How a pool computes one row of its result.
pub(super) trait Reduction<S: Simd>: Sync {
    /// Overwrites `result`. It is compiled with the instruction set enabled, if it is `inline(always)`.
    fn reduce(
        &self,
        simd: S,
        gathered: Rows<S::Elem>,
        row: usize,
        sources: &[u32],
        result: &mut [S::Elem],
    );
}

pub(super) struct Pooling<S> {
    pub simd: S,
    pub context: Context,
    pub map: Map,
    pub channels: usize,
    pub workers: Workers,
}

impl<S: Simd> Pooling<S> {
    pub(super) fn new(simd: S, geometry: &PoolGeometry, context: &Context) -> Self {
        let PoolGeometry { ref map, channels } = *geometry;
        let work = GATHER_WORK * (map.pair_count() + map.output_rows()) as f64 * channels as f64;
        // One row, and its totals if the sum is long.
        let workers =
            Workers::for_work(context, work).with_scratch(2 * channels * size_of::<S::Elem>());
        Self { simd, context: *context, map: map.clone(), channels, workers }
    }

    /// Reduces the rows of `values` that `links` gives to each result row.
    pub(super) fn run(
        &self,
        links: &Links,
        values: &[S::Elem],
        reduction: &impl Reduction<S>,
    ) -> Vec<S::Elem> {
        let channels = self.channels;
        let gathered = Rows { values, channels };
        // Whole huge pages where there are enough, so that a thread writes a fresh page while the
        // zeros that the system put there are still in its cache.
        let page_rows = 2 * HUGE_PAGE / (channels * size_of::<S::Elem>());
        let balanced_rows = links.rows() / self.workers.balanced_tasks();
        let task_rows = balanced_rows.min(page_rows).max(self.context.tuning.sparse_pool_rows);

        let output = OrderedOutput::new(&self.context, links.rows() * channels);
        let tasks = parts(0..links.rows(), task_rows)
            .map(|rows| (output.next(rows.start * channels..rows.end * channels), rows));
        self.workers.for_each_with(
            tasks,
            || vec![S::Elem::ZERO; channels],
            |buffer, (stretch, rows)| {
                reduce_rows(self.simd, links, gathered, reduction, rows, buffer, stretch)
            },
        );
        output.finish()
    }
}

fn reduce_rows<S: Simd>(
    simd: S,
    links: &Links,
    gathered: Rows<S::Elem>,
    reduction: &impl Reduction<S>,
    rows: Range<usize>,
    buffer: &mut [S::Elem],
    mut stretch: Appender<S::Elem>,
) {
    let sources = links.sources();
    simd.vectorize(
        #[inline(always)]
        move || {
            for row in rows {
                let pairs = links.pairs(row);
                let ahead = sources.get(pairs.start + LOOKAHEAD..pairs.end + LOOKAHEAD);
                for &source in ahead.unwrap_or_default() {
                    prefetch(
                        gathered.values,
                        source as usize * gathered.channels,
                        gathered.channels,
                    );
                }
                reduction.reduce(simd, gathered, row, &sources[pairs], buffer);
                stretch.push::<S>(buffer);
            }
        },
    );
}
