//! Joining tensors, and cutting a gradient apart again. Both copy runs of values on all threads.

use convkit_geometry::cat::{Cat, CatGrad, CatInputs};
use convkit_geometry::operator::{Input, Output};

use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::OrderedOutput;
use crate::parallel::Workers;
use crate::parts::parts;
use crate::simd::Simd;

const NAME: &str = "Copy";
/// Values of the result in one task.
const TASK: usize = 32 << 10;

pub(crate) fn plan<S: Simd>(simd: S, cat: &Cat, context: &Context) -> AnyKernel<S::Elem> {
    Plan { simd, context: *context, operator: cat.clone() }.erased()
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &CatGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan { simd, context: *context, operator: operator.clone() }.erased()
}

struct Plan<S, O> {
    simd: S,
    context: Context,
    operator: O,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S, Cat> {
    type Operator = Cat;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, inputs: CatInputs<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let [rows, _] = self.operator.layout();
        let source = |values| Source::dense(values, rows);
        let sources: Vec<_> = inputs.parts().map(source).collect();
        join(self.simd, &self.context, rows, &sources)
    }
}

impl<S: Simd> Kernel<S::Elem> for Plan<S, CatGrad> {
    type Operator = CatGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let CatGrad { cat, part } = &self.operator;
        let [rows, pitch] = cat.layout();
        let columns = cat.columns(*part);
        let source = Source { values: &input[columns.start..], pitch, len: columns.len() };
        join(self.simd, &self.context, rows, &[source])
    }
}

/// Rows of `len` values, `pitch` apart.
struct Source<'a, T> {
    values: &'a [T],
    pitch: usize,
    len: usize,
}

impl<'a, T> Source<'a, T> {
    fn dense(values: &'a [T], rows: usize) -> Self {
        let len = values.len() / rows;
        Self { values, pitch: len, len }
    }
}

/// Each row of the result holds that row of each of the `sources` in turn.
fn join<S: Simd>(
    simd: S,
    context: &Context,
    rows: usize,
    sources: &[Source<S::Elem>],
) -> Output<Vec<S::Elem>> {
    let row_len: usize = sources.iter().map(|source| source.len).sum();
    let len = rows * row_len;
    let output = OrderedOutput::new(context, len);
    let tasks = parts(0..len, TASK).map(|task| (task.clone(), output.next(task)));
    Workers::for_moving(context, 2 * len).for_each(tasks, |(task, mut stretch)| {
        simd.vectorize(
            #[inline(always)]
            || {
                let first_row = task.start / row_len;
                let mut start = first_row * row_len;
                for row in first_row..task.end.div_ceil(row_len) {
                    for source in sources {
                        let [from, to] = [task.start, task.end].map(|at| {
                            row * source.pitch + at.saturating_sub(start).min(source.len)
                        });
                        stretch.stream::<S>(&source.values[from..to]);
                        start += source.len;
                    }
                }
            },
        );
    });
    Output { output: output.finish() }
}
