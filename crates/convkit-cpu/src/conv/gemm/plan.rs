//! The kernel.

#![allow(unsafe_code)]

use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::schedule::Schedule;
use super::weights;
use super::worker::Worker;
use crate::context::Context;
use crate::conv::correlation::Correlation;
use crate::conv::epilogue::Destination;
use crate::conv::sources::Sources;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::parallel::{Sharing, Workers};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

pub(in crate::conv) const NAME: &str = "Gemm";

pub(in crate::conv) fn plan<S: Simd>(
    simd: S,
    correlation: Correlation,
    conv: &Conv,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let workers = correlation.workers(context);
    let schedule = Schedule::new::<S>(correlation, workers, context.tuning.gemm);
    let workers = workers.with_scratch(Worker::<S>::bytes(&schedule));
    Plan { simd, context: *context, conv: *conv, schedule, workers }.erased()
}

struct Plan<S> {
    simd: S,
    context: Context,
    conv: Conv,
    schedule: Schedule,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem, AsStored> for Plan<S> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.schedule.tasks()))
    }

    fn pack(&self, inputs: ConvInputs<Values<S::Elem>>) -> Option<Scratch<S::Elem>> {
        let weight = inputs.weight.full();
        let workers = Workers::for_moving(&self.context, 2 * weight.len());
        self.conv.transposed.then(|| weights::pack(self.simd, &self.schedule, workers, weight))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        packed: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let schedule = &self.schedule;
        let inputs = if self.conv.transposed {
            ConvInputs { weight: Values::Full(packed), ..inputs }
        } else {
            inputs
        };
        let destination =
            Destination::new(&self.context, &self.conv, inputs).faulted_in(&self.context);
        let inputs = Sources::of(inputs);
        let worker = || Worker::new(self.simd, schedule, inputs);
        self.workers.for_each_index(schedule.tasks(), worker, |worker, index| {
            let task = schedule.task(index);
            // SAFETY: any two tasks differ in their group, their cells or their channels.
            unsafe { worker.claim(&destination, &task) };
            worker.compute(&task, (index + 1 < schedule.tasks()).then(|| schedule.task(index + 1)));
        });
        // SAFETY: the tasks cover the result, and each stores all of its targets.
        unsafe { destination.finish() }
    }
}
