//! The forward pass at any stride and dilation, and in any type.

#![allow(unsafe_code)]

use convkit_geometry::operator::Output as Outputs;
use convkit_geometry::row::{Row, RowInputs};

use super::blocking::{Block, Blocking};
use super::layout::{Layout, Steps};
use super::lines::{Convolver, Lines};
use crate::activation::activate;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::narrowing::{StoredOutput, StoredRegion};
use crate::parallel::Workers;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

pub(super) fn plan<S: Simd, L: Layout<S>>(blocking: Blocking<S, L>) -> AnyKernel<S::Elem> {
    let bytes = Convolver::bytes(&blocking) + Lines::bytes(&blocking, blocking.block);
    Plan { workers: blocking.workers().with_scratch(bytes), blocking }.erased()
}

struct Plan<S, L> {
    blocking: Blocking<S, L>,
    workers: Workers,
}

impl<S: Simd, L: Layout<S>> Kernel<S::Elem, AsStored> for Plan<S, L> {
    type Operator = Row;

    fn name(&self) -> &'static str {
        L::NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn run(&self, inputs: RowInputs<Values<S::Elem>>, _: &[S::Elem]) -> Outputs<Stored<S::Elem>> {
        let blocking = &self.blocking;
        let len = blocking.geometry.output_shape().iter().product();
        let output = StoredOutput::new(&blocking.context, len, inputs.input.half_type());
        let (weight, bias) = (inputs.weight.full(), inputs.bias.map(Values::full));
        let bands = blocking.bands();
        let worker = || Worker::new(blocking, inputs.input);
        self.workers.for_each_with(0..bands * blocking.splits(), worker, |worker, task| {
            let task = blocking.task(task % bands, task / bands);
            worker.convolver.start(&task.channels, weight, bias);
            for (block, next) in blocking.blocks(&task) {
                // SAFETY: any two blocks differ in their item, their band or their steps.
                let region = unsafe { output.region(L::area(&block.output, block.steps.clone())) };
                worker.convolve(&block, next.as_ref(), region);
            }
        });
        // SAFETY: the blocks cover the output, and each is stored whole.
        Outputs { output: unsafe { output.finish() } }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd, L> {
    blocking: &'a Blocking<S, L>,
    input: Values<'a, S::Elem>,
    convolver: Convolver<'a, S, L>,
    results: Lines<S, L>,
}

impl<'a, S: Simd, L: Layout<S>> Worker<'a, S, L> {
    fn new(blocking: &'a Blocking<S, L>, input: Values<'a, S::Elem>) -> Self {
        Self {
            blocking,
            input,
            convolver: Convolver::new(blocking),
            results: Lines::new(blocking, blocking.block),
        }
    }

    /// Fills the `region` of `block`, and meanwhile fetches the input of the `next`.
    fn convolve(&mut self, block: &Block, next: Option<&Block>, mut region: StoredRegion<S::Elem>) {
        let Self { blocking, input, convolver, results } = self;
        let steps = Steps::run(block.steps.start as isize, block.steps.len());
        let next_input = next.map(|next| blocking.inputs_of(next, *input)).unwrap_or_default();
        convolver.convolve(
            *input,
            &block.input,
            steps,
            results,
            &mut [next_input, region.prefetcher()],
        );
        for line in results.lines_mut(&block.output) {
            let line = &mut line[..steps.count * L::WIDTH];
            activate(blocking.simd, blocking.geometry.activation(), line);
        }
        results.store(blocking.simd, &block.output, steps, &mut region, block.steps.start);
    }
}
