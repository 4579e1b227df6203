//! The tasks of a direct correlation.
//!
//! A task owns a block of positions and some result channels. It loads one slab for each chunk of
//! the source channels, adds that slab's products to its sums, and stores them at the end.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::Range;

use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs};

use super::method::{Method, Schedule, Task, Terms};
use crate::context::Context;
use crate::conv::blocking::{Block, PerExtent, Span};
use crate::conv::correlation::Correlation;
use crate::conv::epilogue::{Destination, Target};
use crate::conv::slab::{Phase, Slab};
use crate::conv::sources::Sources;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, runs, with_totals};
use crate::microkernel::Store;
use crate::parallel::{Sharing, Workers};
use crate::parts::{Area, part, parts, unravel};
use crate::scratch::Scratch;
use crate::simd::Simd;
use crate::storage::{Stored, Values};

/// Multiply-adds that take as long as packing one weight.
const PACKING_WORK: f64 = 16.0;

pub(in crate::conv) fn plan<S: Simd, M: Method<S>>(
    simd: S,
    correlation: Correlation,
    conv: &Conv,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let workers = Workers::for_work(context, correlation.multiply_adds);
    let schedule = M::schedule(correlation, workers, &context.tuning);
    let chunks = schedule.correlation.source_channels.div_ceil(schedule.chunk);
    let additions = chunks * runs(schedule.chunk * Phase::most_taps(&schedule.phases)).len();
    let sums_bytes = with_totals(M::buffer_len(&schedule) * size_of::<S::Vector>(), additions);
    let slab_bytes = schedule.slab.bytes::<S::Elem>(schedule.chunk);
    // Each row of a block may have a target, and smaller entries in other tables that grow by doubling.
    let table_bytes = 3 * schedule.blocking.result_rows() * size_of::<Target<S::Elem>>();
    let workers = workers.with_scratch(sums_bytes + slab_bytes + table_bytes);
    Plan::<S, M> { simd, context: *context, conv: *conv, schedule, workers, method: PhantomData }
        .erased()
}

struct Plan<S, M> {
    simd: S,
    context: Context,
    conv: Conv,
    schedule: Schedule,
    workers: Workers,
    method: PhantomData<fn(M)>,
}

impl<S: Simd, M: Method<S>> Kernel<S::Elem, AsStored> for Plan<S, M> {
    type Operator = Conv;

    fn name(&self) -> &'static str {
        M::NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes()
    }

    fn sharing(&self) -> Option<Sharing> {
        Some(self.workers.sharing(self.schedule.grid().iter().product()))
    }

    fn pack(&self, inputs: ConvInputs<Values<S::Elem>>) -> Option<Scratch<S::Elem>> {
        let weight = inputs.weight.full();
        let workers = Workers::for_work(&self.context, PACKING_WORK * weight.len() as f64);
        Some(M::pack(self.simd, &self.schedule, workers, weight))
    }

    fn run(
        &self,
        inputs: ConvInputs<Values<S::Elem>>,
        packed: &[S::Elem],
    ) -> ConvOutputs<Stored<S::Elem>> {
        let Schedule { correlation, blocking, task_groups, task_channels, .. } = &self.schedule;
        let &Correlation { groups, result_channels, .. } = correlation;
        let destination =
            Destination::new(&self.context, &self.conv, inputs).faulted_in(&self.context);
        let inputs = Sources::of(inputs);
        let grid = self.schedule.grid();
        let worker = || Worker::<S, M>::new(self, inputs, packed);
        self.workers.for_each_with(0..grid.iter().product(), worker, |worker, task| {
            let [block, group_part, channel_part] = unravel(task, grid);
            let block = blocking.block(block);
            let channels = part(result_channels, *task_channels, channel_part);
            for group in part(groups, *task_groups, group_part) {
                // SAFETY: any two tasks differ in their block, their groups or their channels.
                unsafe { worker.claim(&destination, block, group, channels.clone()) };
                worker.compute(block, group, channels.clone());
            }
        });
        // SAFETY: the tasks cover the result, and a method stores all of its targets.
        unsafe { destination.finish() }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd, M: Method<S>> {
    plan: &'a Plan<S, M>,
    packed: &'a [S::Elem],
    bias: Option<&'a [S::Elem]>,
    slab: Slab<'a, S::Elem>,
    buffer: Scratch<S::Vector>,
    spans: PerExtent<Vec<Span>>,
    tables: PerExtent<M::Tables>,
    /// What the current task may write.
    targets: Vec<Target<'a, S::Elem>>,
}

impl<'a, S: Simd, M: Method<S>> Worker<'a, S, M> {
    fn new(plan: &'a Plan<S, M>, inputs: Sources<'a, S::Elem>, packed: &'a [S::Elem]) -> Self {
        let schedule = &plan.schedule;
        Self {
            plan,
            packed,
            bias: inputs.bias,
            slab: Slab::new(&schedule.slab, inputs.input, schedule.chunk),
            buffer: Scratch::new(M::buffer_len(schedule)),
            spans: PerExtent::new(),
            tables: PerExtent::new(),
            targets: Vec::new(),
        }
    }

    /// Takes the targets of one task.
    ///
    /// # Safety
    ///
    /// No other task may hold any of these channels of this block.
    unsafe fn claim(
        &mut self,
        destination: &'a Destination<S::Elem>,
        block: Block,
        group: usize,
        channels: Range<usize>,
    ) {
        let Schedule { correlation, blocking, .. } = &self.plan.schedule;
        let pitch = correlation.result().channel_pitch;
        let corner = block.start + (group * correlation.result_channels + channels.start) * pitch;
        self.targets.clear();
        for span in self.spans.get(block.extent, || blocking.spans(block.extent)) {
            let area =
                Area { start: corner + span.tensor, rows: channels.len(), pitch, len: span.len };
            // SAFETY: the caller's contract, and a block's spans do not overlap.
            self.targets.push(unsafe { destination.target(area) });
        }
    }

    fn compute(&mut self, block: Block, group: usize, channels: Range<usize>) {
        let Plan { simd, ref schedule, .. } = *self.plan;
        let spans = self.spans.get(block.extent, || schedule.blocking.spans(block.extent));
        let tables = self.tables.get(block.extent, || M::tables(schedule, block.extent, spans));
        let first_channel = group * schedule.correlation.result_channels;
        let bias = self.bias.map(|bias| &bias[first_channel..][channels.clone()]);
        let task = Task {
            simd,
            schedule,
            block,
            group,
            channels,
            spans,
            tables,
            packed: self.packed,
            bias,
        };
        accumulate::<S, M>(&task, &mut self.slab, &mut self.buffer);
        M::store(&task, &mut self.buffer, &mut self.targets);
    }
}

fn accumulate<S: Simd, M: Method<S>>(
    task: &Task<S, M::Tables>,
    slab: &mut Slab<S::Elem>,
    buffer: &mut [S::Vector],
) {
    let schedule = task.schedule;
    let sources = schedule.correlation.source_channels;
    let first_source = task.group * sources;
    let (sums, mut store) = M::start(task, buffer);
    let mut long_sums = LongSums::<S::Elem>::new();
    for chunk in parts(0..sources, schedule.chunk) {
        let channels = first_source + chunk.start..first_source + chunk.end;
        let slab = slab.load(task.simd, task.block.first_cell, channels);
        for run in runs(chunk.len() * Phase::most_taps(&schedule.phases)) {
            long_sums.make_room(1, sums);
            M::multiply(task, Terms { slab, chunk: chunk.clone(), run }, sums, store);
            store = Store::Add;
        }
    }
    long_sums.finish(sums);
}
