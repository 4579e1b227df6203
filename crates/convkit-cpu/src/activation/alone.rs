//! An activation by itself and its gradient, each in one pass.

use std::ops::Range;

use convkit_geometry::Activation;
use convkit_geometry::activation::{Activate, ActivationGrad, ActivationGradInputs};
use convkit_geometry::operator::{Input, Output, Spec};

use super::formula::{activate, chain};
use crate::context::Context;
use crate::copy::gather;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::simd::Simd;

const NAME: &str = "Elementwise";
/// Values that are staged at once, on the stack.
const PIECE: usize = 256;
/// Multiply-adds that take as long as a value's trip from and to memory.
const MEMORY: f64 = 24.0;

pub(crate) fn plan<S: Simd>(simd: S, operator: &Activate, context: &Context) -> AnyKernel<S::Elem> {
    Forward(Pieces::new(simd, operator.activation, &operator.spec, context)).erased()
}

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &ActivationGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Backward(Pieces::new(simd, operator.activation, &operator.spec, context)).erased()
}

struct Forward<S>(Pieces<S>);

impl<S: Simd> Kernel<S::Elem> for Forward<S> {
    type Operator = Activate;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, Input { input }: Input<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let Pieces { simd, activation, .. } = self.0;
        self.0.map(input, |_, values| activate(simd, activation, values))
    }
}

struct Backward<S>(Pieces<S>);

impl<S: Simd> Kernel<S::Elem> for Backward<S> {
    type Operator = ActivationGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, inputs: ActivationGradInputs<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let Pieces { simd, activation, .. } = self.0;
        self.0.map(inputs.grad, |piece, grads| {
            prefetch(inputs.argument, piece.start + LOOKAHEAD, PIECE);
            chain(simd, activation, &inputs.argument[piece], grads);
        })
    }
}

/// What both passes share.
struct Pieces<S> {
    simd: S,
    context: Context,
    activation: Activation,
    workers: Workers,
}

impl<S: Simd> Pieces<S> {
    fn new(simd: S, activation: Activation, spec: &Spec, context: &Context) -> Self {
        let workers = Workers::for_work(context, MEMORY * spec.len() as f64);
        Self { simd, context: *context, activation, workers }
    }

    /// A copy of `values`, each piece of which has passed through `change`.
    fn map(
        &self,
        values: &[S::Elem],
        change: impl Fn(Range<usize>, &mut [S::Elem]) + Sync,
    ) -> Output<Vec<S::Elem>> {
        let output = OrderedOutput::new(&self.context, values.len());
        let task_len = values.len().div_ceil(self.workers.balanced_tasks()).next_multiple_of(PIECE);
        let tasks = parts(0..values.len(), task_len).map(|task| (task.clone(), output.next(task)));
        self.workers
            .for_each(tasks, |(task, stretch)| self.map_task(values, task, &change, stretch));
        Output { output: output.finish() }
    }

    fn map_task(
        &self,
        values: &[S::Elem],
        task: Range<usize>,
        change: &impl Fn(Range<usize>, &mut [S::Elem]),
        mut stretch: Appender<S::Elem>,
    ) {
        let mut staged = [S::Elem::ZERO; PIECE];
        self.simd.vectorize(
            #[inline(always)]
            || {
                for piece in parts(task, PIECE) {
                    prefetch(values, piece.start + LOOKAHEAD, PIECE);
                    stretch.prefetch(LOOKAHEAD, PIECE);
                    let staged = &mut staged[..piece.len()];
                    gather(self.simd, staged, &values[piece.clone()], 1);
                    change(piece, staged);
                    stretch.stream::<S>(staged);
                }
            },
        );
    }
}
