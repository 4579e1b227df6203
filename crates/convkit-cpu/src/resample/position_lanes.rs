//! Small strides and windows: the lanes are neighbouring results, and permutes fetch their terms.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::cast_slice;
use convkit_geometry::operator::{Input, Output as Outputs};
use convkit_geometry::resample::{InterpolateMode, Line, PaddingMode, Resample, Sampling, Table};

use super::blend::blend_lines;
use super::terms::{table_bytes, tables, workers};
use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::{Area, parts};
use crate::permutes::{Lines, Steps, pairs_at};
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(super) const NAME: &str = "PositionLanes";
/// The most sources for each target along an axis. With more, few lanes share a permute.
const LARGEST_STRIDE: usize = 4;
/// The longest window, and the most padding, along an axis.
const MOST_TERMS: usize = 16;
/// Lines that take each permute together.
pub(super) const TILE: usize = 4;
/// Blended sources that are staged together. Reading one right after its store would stall.
const STAGED: usize = 2048;

/// How the operator is cut into lines, if this kernel can do it.
pub(super) fn lines(operator: &Resample) -> Option<Lines> {
    let sources = operator.sources();
    let targets = operator.targets();
    let lines = operator.geometry.lines();
    let terms = [0, 1, 2].map(|axis| most_terms(&lines[axis], operator.transposed));
    let cut = Lines::new(operator.geometry.planes(), [sources, targets], terms)?;
    // A block at either end of a circular row reads both ends.
    let is_circular =
        matches!(lines[2].sampling, Sampling::Pad { mode: PaddingMode::Circular, .. });
    (!is_circular || cut.block() == cut.len()).then_some(cut)
}

/// About the most terms of a target, unless they are too many or too far from their neighbours'.
fn most_terms(line: &Line, transposed: bool) -> Option<usize> {
    let (sources, targets) =
        if transposed { (line.output, line.input) } else { (line.input, line.output) };
    let stride = sources.div_ceil(targets);
    let terms = match line.sampling {
        _ if line.is_identity() => 1,
        Sampling::Resize { mode: InterpolateMode::Linear, .. } => 2 * stride,
        Sampling::Resize { .. } => stride,
        Sampling::Adaptive => {
            stride + usize::from(!sources.max(targets).is_multiple_of(sources.min(targets)))
        }
        Sampling::Average { kernel, stride, .. } if transposed => kernel.div_ceil(stride),
        Sampling::Average { kernel, stride, .. } if stride <= LARGEST_STRIDE => kernel,
        Sampling::Pad { .. } if line.output - line.input <= MOST_TERMS => stride,
        Sampling::Average { .. } | Sampling::Pad { .. } => return None,
    };
    (stride <= LARGEST_STRIDE && terms <= MOST_TERMS).then_some(terms)
}

pub(super) fn plan<S: Simd>(
    simd: S,
    operator: &Resample,
    lines: Lines,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let steps_bytes = Steps::<S>::most_bytes(lines.block_steps(MOST_TERMS));
    let block_sources = lines.source_len().min(LARGEST_STRIDE.pow(3) * lines.block());
    let buffer_bytes =
        (2 * (STAGED + TILE * block_sources) + TILE * lines.block()) * size_of::<S::Elem>();
    let workers = workers(operator, context).with_scratch(steps_bytes + buffer_bytes);
    Plan { simd, context: *context, operator: operator.clone(), lines, workers }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    operator: Resample,
    lines: Lines,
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
        let len = self.lines.len();
        let output = Output::new(&self.context, self.lines.count() * len);
        self.workers.for_each_with(
            self.lines.tasks(self.workers),
            || Worker::new(self, input, &tables),
            |worker, [columns, lines]| {
                let area = Area::block(lines.clone(), columns.clone(), len);
                // SAFETY: the tasks' blocks do not overlap.
                worker.fill(lines, columns, unsafe { output.region(area) });
            },
        );
        // SAFETY: the tasks cover the result, and each stores all its lines.
        Outputs { output: unsafe { output.finish() } }
    }
}

struct Worker<'a, S: Simd> {
    plan: &'a Plan<S>,
    input: &'a [S::Elem],
    tables: &'a [Table<S::Elem>; 3],
    steps: Steps<S>,
    /// The sources of some lines, resampled along the outer axes.
    staged: Vec<S::Vector>,
    /// Of a tile of lines.
    results: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &'a Plan<S>, input: &'a [S::Elem], tables: &'a [Table<S::Elem>; 3]) -> Self {
        let results = Scratch::new(TILE * plan.lines.block().div_ceil(S::LANES));
        Self { plan, input, tables, steps: Steps::new(), staged: Vec::new(), results }
    }

    fn fill(&mut self, lines: Range<usize>, columns: Range<usize>, mut region: Region<S::Elem>) {
        let Plan { simd, lines: cut, ref operator, .. } = *self.plan;
        self.steps.prepare(&cut, self.tables, columns);
        let sources = self.steps.sources.clone();
        if operator.geometry.lines()[..cut.outer_axes].iter().all(Line::is_identity) {
            let pitch = cut.source_len();
            let rows = Rows { values: &self.input[lines.start * pitch..], pitch, skipped: 0 };
            return permute_lines::<S, true>(
                simd,
                &self.steps,
                rows,
                0..lines.len(),
                &mut self.results,
                &mut region,
            );
        }
        let vectors = sources.len().div_ceil(S::LANES).max(1);
        let batch = STAGED.div_ceil(vectors * S::LANES).next_multiple_of(TILE);
        self.staged.resize(batch * vectors + 2, simd.zero());
        for own in parts(0..lines.len(), batch) {
            let staged = self.staged.chunks_exact_mut(vectors).take(own.len());
            let first = (&cut, lines.start + own.start);
            blend_lines(simd, &self.input[sources.start..], self.tables, first, staged);
            let pitch = vectors * S::LANES;
            let rows = Rows { values: cast_slice(&self.staged), pitch, skipped: sources.start };
            permute_lines::<S, false>(simd, &self.steps, rows, own, &mut self.results, &mut region);
        }
    }
}

/// The sources of neighbouring lines.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a, T> {
    pub values: &'a [T],
    pub pitch: usize,
    /// Entries at the start of each line that `values` leaves out.
    pub skipped: usize,
}

/// Computes these `lines` of the `region`. `PREFETCH` says that the rows come from memory.
fn permute_lines<S: Simd, const PREFETCH: bool>(
    simd: S,
    steps: &Steps<S>,
    rows: Rows<S::Elem>,
    lines: Range<usize>,
    results: &mut [S::Vector],
    region: &mut Region<S::Elem>,
) {
    let len = region.area().len;
    let vectors = len.div_ceil(S::LANES);
    for (tile, lines) in parts(lines, TILE).enumerate() {
        let rows = Rows { values: &rows.values[tile * TILE * rows.pitch..], ..rows };
        permute_tile::<S, PREFETCH>(simd, steps, rows, &mut results[..TILE * vectors]);
        simd.vectorize(
            #[inline(always)]
            || {
                for (line, results) in lines.zip(results.chunks(vectors)) {
                    region.prefetch(line + 2 * TILE, 0, len);
                    region.write::<S>(line, 0, &cast_slice(results)[..len]);
                }
            },
        );
    }
}

/// Fills `results` with [`TILE`] lines. Those past the end of the `rows` are of no use.
pub(super) fn permute_tile<S: Simd, const PREFETCH: bool>(
    simd: S,
    steps: &Steps<S>,
    Rows { values, pitch, skipped }: Rows<S::Elem>,
    results: &mut [S::Vector],
) {
    let vectors = results.len() / TILE;
    simd.vectorize(
        #[inline(always)]
        move || {
            for (vector, own) in steps.by_vector().enumerate() {
                let mut sums = [simd.zero(); TILE];
                for step in own {
                    let at = step.offset - skipped;
                    let pairs = pairs_at::<S, TILE>(simd, values, at, pitch);
                    for (line, (sum, pair)) in sums.iter_mut().zip(pairs).enumerate() {
                        if PREFETCH {
                            prefetch(values, at + (TILE + line) * pitch, 2 * S::LANES);
                        }
                        let terms = simd.permute(pair, step.indices, simd.zero());
                        *sum = simd.mul_add(terms, step.tags, *sum);
                    }
                }
                for (line, sum) in sums.into_iter().enumerate() {
                    results[line * vectors + vector] = sum;
                }
            }
        },
    );
}
