//! An activation by itself and its gradient, each in one pass.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::Activation;
use convkit_geometry::activation::{Activate, ActivationGrad, ActivationGradInputs};
use convkit_geometry::operator::{Input, Output, Spec};

use super::formula::{activate, chain};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::narrowing::{StoredOutput, StoredRegion};
use crate::parallel::Workers;
use crate::parts::{Area, parts};
use crate::prefetch::LOOKAHEAD;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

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

impl<S: Simd> Kernel<S::Elem, AsStored> for Forward<S> {
    type Operator = Activate;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(
        &self,
        Input { input }: Input<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> Output<Stored<S::Elem>> {
        let Pieces { simd, activation, .. } = self.0;
        self.0.map(input, |_, values| activate(simd, activation, values))
    }
}

struct Backward<S>(Pieces<S>);

impl<S: Simd> Kernel<S::Elem, AsStored> for Backward<S> {
    type Operator = ActivationGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(
        &self,
        inputs: ActivationGradInputs<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> Output<Stored<S::Elem>> {
        let Pieces { simd, activation, .. } = self.0;
        self.0.map(inputs.grad, |piece, grads| {
            inputs.argument.prefetch(piece.start + LOOKAHEAD, PIECE);
            let arguments = inputs.argument.skip(piece.start);
            arguments.lend::<PIECE, _>(simd, piece.len(), |arguments| {
                chain(simd, activation, arguments, grads)
            });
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
        values: Values<S::Elem>,
        change: impl Fn(Range<usize>, &mut [S::Elem]) + Sync,
    ) -> Output<Stored<S::Elem>> {
        let output = StoredOutput::new(&self.context, values.len(), values.half_type());
        let task_len = values.len().div_ceil(self.workers.balanced_tasks()).next_multiple_of(PIECE);
        self.workers.for_each(parts(0..values.len(), task_len), |task| {
            // SAFETY: the tasks do not overlap.
            let region = unsafe { output.region(Area::of(task.clone())) };
            self.map_task(values, task, &change, region);
        });
        // SAFETY: the tasks cover the output, and each writes all its pieces.
        Output { output: unsafe { output.finish() } }
    }

    fn map_task(
        &self,
        values: Values<S::Elem>,
        task: Range<usize>,
        change: &impl Fn(Range<usize>, &mut [S::Elem]),
        mut region: StoredRegion<S::Elem>,
    ) {
        let mut staged = [S::Elem::ZERO; PIECE];
        self.simd.vectorize(
            #[inline(always)]
            || {
                for piece in parts(task.clone(), PIECE) {
                    let column = piece.start - task.start;
                    values.prefetch(piece.start + LOOKAHEAD, PIECE);
                    region.prefetch(column + LOOKAHEAD, PIECE);
                    let staged = &mut staged[..piece.len()];
                    values.skip(piece.start).gather(self.simd, staged, 1);
                    change(piece, staged);
                    region.stream(self.simd, [0, column], staged);
                }
            },
        );
    }
}
