//! Planes of any size: each lane holds one row of the result.
//!
//! Depth and height are resampled first, by adding whole rows. The rows are then transposed, and
//! resampled along the width. Both steps work on a piece of the width that fits the first-level cache.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::operator::{Input, Output as Outputs};
use convkit_geometry::resample::{Resample, Table};

use super::blend::blend_lines;
use super::terms::{add_terms, table_bytes, tables, workers};
use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, blocks, parts};
use crate::permutes::Lines;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};

/// The most columns that are staged at once, of sources or of targets.
const PIECE: usize = 272;
/// Columns of the longer side in a block. The rest of a piece is for windows that stick out of it.
const BLOCK: usize = 256;
/// Blocks across one task.
const TASK_BLOCKS: usize = 32;

pub(super) fn plan<S: Simd>(simd: S, operator: &Resample, context: &Context) -> AnyKernel<S::Elem> {
    let [_, _, sources] = operator.sources();
    let [_, _, targets] = operator.targets();
    let block = (BLOCK * targets / sources).clamp(1, BLOCK);
    let workers = workers(operator, context).with_scratch(4 * PIECE * size_of::<S::Vector>());
    Plan { simd, context: *context, operator: operator.clone(), workers, block }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    operator: Resample,
    workers: Workers,
    /// Columns of the result that are computed together.
    block: usize,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Resample;

    fn name(&self) -> &'static str {
        "RowLanes"
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes() + table_bytes::<S::Elem>(&self.operator)
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let tables = tables(&self.operator);
        let [depth, height, width] = self.operator.targets();
        let rows = self.operator.geometry.planes() * depth * height;
        let task_rows = rows.div_ceil(self.workers.balanced_tasks()).next_multiple_of(S::LANES);
        let output = Output::new(&self.context, rows * width);
        self.workers.for_each_with(
            blocks([rows, width], [task_rows, TASK_BLOCKS * self.block]),
            || Worker::new(self, input, &tables),
            |worker, [rows, columns]| {
                let area = Area::block(rows.clone(), columns.clone(), width);
                // SAFETY: blocks do not overlap.
                worker.fill(rows, columns, unsafe { output.region(area) });
            },
        );
        // SAFETY: the tasks cover the result, and each stores all its blocks.
        Outputs { output: unsafe { output.finish() } }
    }
}

struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    input: &'a [S::Elem],
    tables: &'a [Table<S::Elem>; 3],
    /// One piece for each lane, not transposed: of blended sources, and later of results.
    rows: Scratch<S::Vector>,
    /// The sources of a piece.
    columns: Scratch<S::Vector>,
    /// The targets of a block.
    sums: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, input: &'a [S::Elem], tables: &'a [Table<S::Elem>; 3]) -> Self {
        let [rows, columns, sums] = [(); 3].map(|()| Scratch::zeros(PIECE));
        Self { plan, input, tables, rows, columns, sums }
    }

    fn fill(&mut self, rows: Range<usize>, columns: Range<usize>, mut region: Region<S::Elem>) {
        let with_sources = |block: Range<usize>| (self.sources_of(block.clone()), block);
        let blocks: Vec<_> = parts(columns.clone(), self.plan.block).map(with_sources).collect();
        for lanes in parts(rows.clone(), S::LANES) {
            for (sources, block) in &blocks {
                self.sum_block(&lanes, sources.clone(), block.clone());
                let own_rows = lanes.start - rows.start..lanes.end - rows.start;
                self.store(own_rows, block.start - columns.start, block.len(), &mut region);
            }
        }
    }

    /// From the first column that `block` reads to the last.
    fn sources_of(&self, block: Range<usize>) -> Range<usize> {
        let spans = self.tables[2].spans_of(block).iter().filter(|span| span.count > 0);
        let hull = |a: Range<usize>, b: Range<usize>| a.start.min(b.start)..a.end.max(b.end);
        spans.map(|span| span.sources()).reduce(hull).unwrap_or_default()
    }

    fn sum_block(&mut self, rows: &Range<usize>, sources: Range<usize>, block: Range<usize>) {
        let mut long_sums = LongSums::<S::Elem>::new();
        self.sums[..block.len()].fill(self.plan.simd.zero());
        for piece in parts(sources, PIECE) {
            self.stage(rows, &piece);
            let sums = &mut self.sums[..block.len()];
            long_sums.make_room(1, sums);
            add_piece(self.plan.simd, &self.tables[2], block.start, &piece, &self.columns, sums);
        }
        long_sums.finish(&mut self.sums[..block.len()]);
    }

    /// Fills `columns` with one `piece` of the sources of `rows`.
    fn stage(&mut self, rows: &Range<usize>, piece: &Range<usize>) {
        let Plan { simd, ref operator, .. } = *self.plan;
        let [depth, height, width] = operator.geometry.lines();
        let (first, lanes) = if depth.is_identity() && height.is_identity() {
            let pitch = if operator.transposed { width.output } else { width.input };
            (&self.input[rows.start * pitch + piece.start..], Lanes { count: rows.len(), pitch })
        } else {
            self.blend(rows, piece);
            (cast_slice(&self.rows), Lanes { count: S::LANES, pitch: PIECE })
        };
        let columns = &mut self.columns[..piece.len()];
        simd.vectorize(
            #[inline(always)]
            || load_transposed(simd, first, lanes, columns.len(), |i, column| columns[i] = column),
        );
    }

    /// Resamples one `piece` of each of `rows` along depth and height.
    fn blend(&mut self, rows: &Range<usize>, piece: &Range<usize>) {
        let Plan { simd, ref operator, .. } = *self.plan;
        let lines =
            Lines::rows(operator.geometry.planes(), [operator.sources(), operator.targets()]);
        let staged = self.rows.chunks_exact_mut(PIECE / S::LANES).take(rows.len());
        let staged = staged.map(|row| &mut row[..piece.len().div_ceil(S::LANES)]);
        blend_lines(simd, &self.input[piece.start..], self.tables, (&lines, rows.start), staged);
    }

    /// Writes the first `len` sums, from `column` on in these `rows` of the `region`.
    fn store(
        &mut self,
        rows: Range<usize>,
        column: usize,
        len: usize,
        region: &mut Region<S::Elem>,
    ) {
        let simd = self.plan.simd;
        let sums = &self.sums[..len];
        let staged: &mut [S::Elem] = cast_slice_mut(&mut self.rows);
        simd.vectorize(
            #[inline(always)]
            || {
                let lanes = Lanes { count: S::LANES, pitch: PIECE };
                write_transposed(simd, staged, lanes, len, |i| sums[i]);
                for (row, results) in rows.zip(staged.chunks_exact(PIECE)) {
                    region.prefetch(row + S::LANES, column, len);
                    region.write::<S>(row, column, &results[..len]);
                }
            },
        );
    }
}

/// Adds to the `sums` of the targets from `first` on the terms that lie in one `piece`.
fn add_piece<S: Simd>(
    simd: S,
    table: &Table<S::Elem>,
    first: usize,
    piece: &Range<usize>,
    columns: &[S::Vector],
    sums: &mut [S::Vector],
) {
    let spans = table.spans_of(first..first + sums.len());
    let piece = piece.clone();
    simd.vectorize(
        #[inline(always)]
        move || {
            for (total, spans) in sums.iter_mut().zip(spans.chunks_exact(table.spans_per_target)) {
                let mut sum = simd.zero();
                for &span in spans {
                    sum = add_terms(simd, table, span, &piece, (columns, 1), sum);
                }
                *total = simd.add(*total, sum);
            }
        },
    );
}
