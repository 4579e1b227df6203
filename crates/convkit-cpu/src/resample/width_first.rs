//! Enlarging: each row of the input is widened once, and each row of the result blends up to four.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::operator::{Input, Output as Outputs};
use convkit_geometry::resample::{Line, Resample, Sampling, Table};

use super::position_lanes::{Rows, TILE, permute_tile};
use super::terms::{table_bytes, tables, workers};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, blocks, even_part};
use crate::permutes::{Lines, Steps};
use crate::prefetch::LOOKAHEAD;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::unroll::unroll;

pub(super) const NAME: &str = "WidthFirst";
/// The widths of the result that this kernel takes. A shorter row costs more to begin than to blend.
const WIDTHS: Range<usize> = 24..4097;
/// Values of one slice of the result in a band of its rows.
const BAND: usize = 16 << 10;
/// The most sources of a result along one axis.
const TERMS: usize = 2;

/// Whether it is a resize that adds rows, and shrinks no axis.
pub(super) fn fits(operator: &Resample) -> bool {
    let lines = operator.geometry.lines();
    let grows =
        |line: &Line| matches!(line.sampling, Sampling::Resize { .. }) && line.output >= line.input;
    !operator.transposed
        && lines.iter().all(|line| line.is_identity() || grows(line))
        && lines[1].output > lines[1].input
        && WIDTHS.contains(&lines[2].output)
}

pub(super) fn plan<S: Simd>(simd: S, operator: &Resample, context: &Context) -> AnyKernel<S::Elem> {
    let [_, height, width] = operator.targets();
    let lines = Lines::rows(operator.geometry.planes(), [operator.sources(), operator.targets()]);
    let band = even_part(height, BAND / width);
    let slice_len = (band + TERMS).next_multiple_of(TILE) * width.div_ceil(S::LANES);
    let bytes = TERMS * slice_len * size_of::<S::Vector>() + Steps::<S>::most_bytes(TERMS * width);
    let workers = workers(operator, context).with_scratch(bytes);
    Plan { simd, context: *context, operator: operator.clone(), lines, band, slice_len, workers }
        .erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    operator: Resample,
    lines: Lines,
    /// Rows of the result in a band.
    band: usize,
    /// Vectors that hold the widened rows which one band reads of one slice.
    slice_len: usize,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Resample;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes() + table_bytes::<S::Elem>(&self.operator)
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let tables = tables(&self.operator);
        let [depth, height, width] = self.operator.targets();
        let slices = self.operator.geometry.planes() * depth;
        let output = Output::new(&self.context, slices * height * width);
        let band_tasks = self.workers.balanced_tasks().div_ceil(height.div_ceil(self.band));
        self.workers.for_each_with(
            blocks([slices, height], [slices.div_ceil(band_tasks), self.band]),
            || Worker::new(self, input, &tables),
            |worker, [slices, rows]| {
                let area = Area::block(
                    slices.clone(),
                    rows.start * width..rows.end * width,
                    height * width,
                );
                // SAFETY: the tasks' blocks do not overlap.
                worker.fill(slices, rows, unsafe { output.region(area) });
            },
        );
        // SAFETY: the tasks cover the result, and each stores all its rows.
        Outputs { output: unsafe { output.finish() } }
    }
}

struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    input: &'a [S::Elem],
    tables: &'a [Table<S::Elem>; 3],
    steps: Steps<S>,
    /// The widened rows of an even slice of the input, and those of an odd one.
    widened: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, input: &'a [S::Elem], tables: &'a [Table<S::Elem>; 3]) -> Self {
        let mut steps = Steps::new();
        steps.prepare(&plan.lines, tables, 0..plan.lines.len());
        Self { plan, input, tables, steps, widened: Scratch::new(TERMS * plan.slice_len) }
    }

    /// Computes some `rows` of some `slices`, which count through all the planes.
    fn fill(&mut self, slices: Range<usize>, rows: Range<usize>, mut region: Region<S::Elem>) {
        let [source_depth, ..] = self.plan.operator.sources();
        let [depth, ..] = self.plan.operator.targets();
        let spans = self.tables[1].spans_of(rows.clone());
        let source_rows = spans[0].sources().start..spans[spans.len() - 1].sources().end;
        let mut held = [None; TERMS];
        let mut terms = Vec::new();
        for (index, slice) in slices.enumerate() {
            terms.clear();
            for (z, weight) in self.tables[0].terms(slice % depth) {
                let source = slice / depth * source_depth + z;
                if held[source % TERMS].replace(source) != Some(source) {
                    self.widen(source, source_rows.clone());
                }
                terms.push((source % TERMS * self.plan.slice_len, weight));
            }
            self.blend(&terms, rows.clone(), source_rows.start, &mut region, index);
        }
    }

    fn widen(&mut self, slice: usize, rows: Range<usize>) {
        let [_, height, pitch] = self.plan.operator.sources();
        let tile_len = TILE * self.plan.lines.len().div_ceil(S::LANES);
        let widened = &mut self.widened[slice % TERMS * self.plan.slice_len..];
        for (tile, row) in rows.step_by(TILE).enumerate() {
            let rows =
                Rows { values: &self.input[(slice * height + row) * pitch..], pitch, skipped: 0 };
            permute_tile::<S, true>(
                self.plan.simd,
                &self.steps,
                rows,
                &mut widened[tile * tile_len..][..tile_len],
            );
        }
    }

    /// Writes the `rows` of one slice, which is row `index` of the region. `slices` has the place and
    /// the weight of each widened slice that it reads, and those start at the input's `first_row`.
    fn blend(
        &self,
        slices: &[(usize, S::Elem)],
        rows: Range<usize>,
        first_row: usize,
        region: &mut Region<S::Elem>,
        index: usize,
    ) {
        let simd = self.plan.simd;
        let width = self.plan.lines.len();
        let widened: &[S::Vector] = &self.widened;
        let heights = &self.tables[1];
        simd.vectorize(
            #[inline(always)]
            || {
                for (y, &span) in heights.spans_of(rows).iter().enumerate() {
                    let mut terms: [(&[S::Elem], _); TERMS * TERMS] = [(&[], S::Elem::ZERO); _];
                    let mut count = 0;
                    for &(start, weight) in slices {
                        for row in span.sources() {
                            let values =
                                &widened[start + (row - first_row) * width.div_ceil(S::LANES)..];
                            terms[count] =
                                (&cast_slice(values)[..width], weight * heights.weight(span, row));
                            count += 1;
                        }
                    }
                    region.prefetch(index, y * width + LOOKAHEAD, width);
                    assert!(
                        count.is_power_of_two(),
                        "a resize reads one or two entries of each axis"
                    );
                    unroll!(COUNT in [1, 2, 4] => if count == COUNT {
                        write_sum(simd, &terms[..COUNT], region, [index, y * width]);
                    });
                }
            },
        );
    }
}

/// Writes the weighted sum of some rows.
#[inline(always)]
fn write_sum<S: Simd>(
    simd: S,
    terms: &[(&[S::Elem], S::Elem)],
    region: &mut Region<S::Elem>,
    [row, column]: [usize; 2],
) {
    let (first, first_weight) = terms[0];
    region.write_with(
        simd,
        row,
        column,
        first.len(),
        #[inline(always)]
        |piece| {
            let mut sum = simd.mul(piece.load(simd, first), simd.splat(first_weight));
            for &(values, weight) in &terms[1..] {
                sum = simd.mul_add(piece.load(simd, values), simd.splat(weight), sum);
            }
            sum
        },
    );
}
