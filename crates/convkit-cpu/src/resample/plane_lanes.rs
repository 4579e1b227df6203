//! Small planes: each lane holds one, and the axes are resampled one after another.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use convkit_geometry::operator::{Input, Output};
use convkit_geometry::resample::{Resample, Table};

use super::terms::{add_terms, table_bytes, tables, workers};
use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::RUN;
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::prefetch;
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::transpose::{Lanes, load_transposed, write_transposed};

pub(super) const NAME: &str = "PlaneLanes";
/// The most entries of a plane at any step. Two such buffers of vectors stay near the first-level cache.
const MOST_ENTRIES: usize = 512;

/// Whether the planes are small enough, and each sum is one run.
pub(super) fn fits(operator: &Resample) -> bool {
    most_entries(operator) <= MOST_ENTRIES && operator.sources().iter().all(|&len| len <= RUN)
}

fn most_entries(operator: &Resample) -> usize {
    let longer = operator.geometry.lines().map(|line| line.input.max(line.output));
    longer.into_iter().fold(1, usize::saturating_mul)
}

pub(super) fn plan<S: Simd>(simd: S, operator: &Resample, context: &Context) -> AnyKernel<S::Elem> {
    let bytes = 2 * most_entries(operator) * size_of::<S::Vector>();
    let workers = workers(operator, context).with_scratch(bytes);
    Plan { simd, context: *context, operator: operator.clone(), workers }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    operator: Resample,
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

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let tables = tables(&self.operator);
        let planes = self.operator.geometry.planes();
        let volume: usize = self.operator.targets().iter().product();
        let output = OrderedOutput::new(&self.context, planes * volume);
        let task_planes = planes.div_ceil(self.workers.balanced_tasks()).next_multiple_of(S::LANES);
        let tasks = parts(0..planes, task_planes)
            .map(|planes| (output.next(planes.start * volume..planes.end * volume), planes));
        self.workers.for_each_with(
            tasks,
            || [(); 2].map(|()| Scratch::new(most_entries(&self.operator))),
            |[front, back], (stretch, planes)| {
                self.resample(input, &tables, planes, [front, back], stretch)
            },
        );
        Output { output: output.finish() }
    }
}

impl<S: Simd> Plan<S> {
    fn resample(
        &self,
        input: &[S::Elem],
        tables: &[Table<S::Elem>; 3],
        planes: Range<usize>,
        [mut front, mut back]: [&mut [S::Vector]; 2],
        mut stretch: Appender<S::Elem>,
    ) {
        let simd = self.simd;
        let lines = self.operator.geometry.lines();
        let sources = self.operator.sources();
        let entries: usize = sources.iter().product();
        let volume: usize = self.operator.targets().iter().product();
        simd.vectorize(
            #[inline(always)]
            || {
                for planes in parts(planes, S::LANES) {
                    prefetch(input, planes.end * entries, S::LANES * entries);
                    let lanes = Lanes { count: planes.len(), pitch: entries };
                    let first = &input[planes.start * entries..];
                    load_transposed(simd, first, lanes, entries, |i, entry| front[i] = entry);

                    let mut size = sources;
                    for axis in (0..3).rev().filter(|&axis| !lines[axis].is_identity()) {
                        resample_axis(simd, &tables[axis], size, axis, front, back);
                        size[axis] = tables[axis].targets();
                        std::mem::swap(&mut front, &mut back);
                    }

                    let results = &mut cast_slice_mut(back)[..planes.len() * volume];
                    let lanes = Lanes { pitch: volume, ..lanes };
                    write_transposed(simd, results, lanes, volume, |i| front[i]);
                    stretch.stream::<S>(results);
                }
            },
        );
    }
}

/// Resamples one `axis` of a box of vectors of this `size`.
#[inline(always)]
fn resample_axis<S: Simd>(
    simd: S,
    table: &Table<S::Elem>,
    size: [usize; 3],
    axis: usize,
    sources: &[S::Vector],
    targets: &mut [S::Vector],
) {
    let outer: usize = size[..axis].iter().product();
    let inner: usize = size[axis + 1..].iter().product();
    let len = table.targets();
    for slab in 0..outer {
        let sources = &sources[slab * size[axis] * inner..];
        for target in 0..len {
            let results = &mut targets[(slab * len + target) * inner..][..inner];
            let spans = table.spans_of(target..target + 1);
            for (at, result) in results.iter_mut().enumerate() {
                let mut sum = simd.zero();
                for &span in spans {
                    sum = add_terms(
                        simd,
                        table,
                        span,
                        &(0..size[axis]),
                        (&sources[at..], inner),
                        sum,
                    );
                }
                *result = sum;
            }
        }
    }
}
