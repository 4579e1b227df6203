//! The gradient of an activation's argument, in one pass.

use convkit_geometry::Activation;
use convkit_geometry::activation::{ActivationGrad, ActivationGradInputs};
use convkit_geometry::operator::Output;

use super::formula::chain;
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Appender, OrderedOutput};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::simd::Simd;

/// Values that are staged at once, on the stack.
const PIECE: usize = 256;
/// Multiply-adds that take as long as a value's trip from and to memory.
const MEMORY: f64 = 24.0;

pub(crate) fn plan_grad<S: Simd>(
    simd: S,
    operator: &ActivationGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let workers = Workers::for_work(context, MEMORY * operator.spec.len() as f64);
    Plan { simd, context: *context, activation: operator.activation, workers }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    activation: Activation,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = ActivationGrad;

    fn name(&self) -> &'static str {
        "Elementwise"
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, inputs: ActivationGradInputs<&[S::Elem]>, _: &[S::Elem]) -> Output<Vec<S::Elem>> {
        let ActivationGradInputs { argument, grad } = inputs;
        let output = OrderedOutput::new(&self.context, grad.len());
        let task_len = grad.len().div_ceil(self.workers.balanced_tasks()).next_multiple_of(PIECE);
        let tasks = parts(0..grad.len(), task_len).map(|task| (task.clone(), output.next(task)));
        self.workers.for_each(tasks, |(task, stretch)| {
            self.differentiate(&argument[task.clone()], &grad[task], stretch)
        });
        Output { output: output.finish() }
    }
}

impl<S: Simd> Plan<S> {
    fn differentiate(
        &self,
        argument: &[S::Elem],
        grad: &[S::Elem],
        mut stretch: Appender<S::Elem>,
    ) {
        let mut staged = [S::Elem::ZERO; PIECE];
        self.simd.vectorize(
            #[inline(always)]
            || {
                for (argument, grad) in argument.chunks(PIECE).zip(grad.chunks(PIECE)) {
                    let staged = &mut staged[..grad.len()];
                    staged.copy_from_slice(grad);
                    chain(self.activation, argument, staged);
                    stretch.push::<S>(staged);
                }
            },
        );
    }
}
