//! All three gradients in one pass.
//!
//! Step `u` of a block stands for output `u`, whose gradient it adds to the parameters', and for the
//! `stride` inputs from `u * stride` on.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::Activation;
use convkit_geometry::operator::{Operator, Spec, Wanted};
use convkit_geometry::row::{RowGrad, RowGradInputs, RowGrads};

use super::blocking::{Block, Blocking};
use super::layout::{Layout, Steps};
use super::lines::{Convolver, Lines, Parameters};
use super::phases::Phases;
use crate::activation::chain;
use crate::context::Context;
use crate::kernel::{AnyKernel, AsStored, Kernel};
use crate::long_sums::{LongSums, with_totals};
use crate::narrowing::{StoredOutput, StoredRegion};
use crate::output::Output;
use crate::parts::{Area, parts};
use crate::simd::Simd;
use crate::split_sum::{SplitSum, Splitting, Task};
use crate::storage::{Stored, Values};

pub(super) fn plan<S: Simd, L: Layout<S>>(
    simd: S,
    operator: &RowGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let RowGrad { ref geometry, wanted, .. } = *operator;
    let time = geometry.time();
    let steps = time.output.max(time.input.div_ceil(time.stride));
    let blocking = Blocking::<S, L>::new(simd, context, geometry, steps);
    let phases = Phases::new::<S, L>(time, blocking.block, wanted.input);
    // A tile has the sum of each tap and of the bias, for each channel of a band.
    let splitting = Splitting {
        splits: blocking.splits(),
        tiles: blocking.bands(),
        tile_len: blocking.lines * L::WIDTH * (time.kernel + 1),
        task_tiles: 1,
        compensated: false,
    };
    let split_sum = SplitSum::new::<S::Elem>(
        context,
        splitting,
        blocking.workers(),
        Worker::bytes(&blocking, &phases),
    );
    Plan { blocking, phases, wanted, outputs: operator.outputs(), split_sum }.erased()
}

struct Plan<S, L> {
    blocking: Blocking<S, L>,
    phases: Phases,
    wanted: Wanted,
    outputs: RowGrads<Spec>,
    split_sum: SplitSum,
}

impl<S: Simd, L: Layout<S>> Kernel<S::Elem, AsStored> for Plan<S, L> {
    type Operator = RowGrad;

    fn name(&self) -> &'static str {
        L::NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.split_sum.scratch_bytes()
    }

    fn run(
        &self,
        inputs: RowGradInputs<Values<S::Elem>>,
        _: &[S::Elem],
    ) -> RowGrads<Stored<S::Elem>> {
        let RowGrads { input, weight, bias } = &self.outputs;
        let context = &self.blocking.context;
        let half = inputs.grad.half_type();
        let input = input.as_ref().map(|spec| StoredOutput::new(context, spec.len(), half));
        let allocate = |spec: &Spec| Output::new(context, spec.len());
        let [weight, bias] = [weight, bias].map(|spec| spec.as_ref().map(allocate));
        self.split_sum.run(
            || Worker::new(self, inputs),
            // SAFETY: each task comes here once.
            |worker, task, sums| unsafe { worker.accumulate(task, input.as_ref(), sums) },
            // SAFETY: each band comes here once.
            |band, totals| unsafe {
                self.write_parameters(band, totals, weight.as_ref(), bias.as_ref())
            },
        );
        // SAFETY: the phases of the blocks cover the input.
        let input = input.map(|output| unsafe { output.finish() });
        // SAFETY: the bands cover the parameters.
        let [weight, bias] =
            [weight, bias].map(|output| Some(Stored::Full(unsafe { output?.finish() })));
        RowGrads { input, weight, bias }
    }
}

impl<S: Simd, L: Layout<S>> Plan<S, L> {
    /// The steps of the input that `block` stands for.
    fn input_steps(&self, block: &Block) -> Range<usize> {
        let time = self.blocking.geometry.time();
        let input = |step: usize| (step * time.stride).min(time.input);
        input(block.steps.start)..input(block.steps.end)
    }

    /// # Safety
    ///
    /// No other call may have the same `band`.
    unsafe fn write_parameters(
        &self,
        band: usize,
        totals: &[S::Elem],
        weight: Option<&Output<S::Elem>>,
        bias: Option<&Output<S::Elem>>,
    ) {
        let taps = self.blocking.geometry.time().kernel;
        let channels = self.blocking.channels_of(band);
        for (output, slots) in [(weight, 0..taps), (bias, taps..taps + 1)] {
            let Some(output) = output else { continue };
            let len = slots.len();
            let area = Area { start: channels.start * len, rows: channels.len(), pitch: len, len };
            // SAFETY: the caller's contract, and bands share no channel.
            let mut region = unsafe { output.region(area) };
            for (row, totals) in totals.chunks(taps + 1).take(channels.len()).enumerate() {
                region.write::<S>(row, 0, &totals[slots.clone()]);
            }
        }
    }
}

/// One thread's buffers.
struct Worker<'a, S: Simd, L> {
    plan: &'a Plan<S, L>,
    inputs: RowGradInputs<Values<'a, S::Elem>>,
    convolver: Convolver<'a, S, L>,
    /// Of the phases.
    weights: Parameters<'a, S>,
    grads: Lines<S, L>,
    results: Lines<S, L>,
    /// In the order of the convolver's parameters.
    sums: Vec<S::Vector>,
}

impl<'a, S: Simd, L: Layout<S>> Worker<'a, S, L> {
    fn new(plan: &'a Plan<S, L>, inputs: RowGradInputs<Values<'a, S::Elem>>) -> Self {
        let Plan { blocking, phases, .. } = plan;
        Self {
            plan,
            inputs,
            convolver: Convolver::new(blocking),
            weights: Parameters::new(blocking.lines, &phases.taps),
            grads: Lines::new(blocking, phases.strips.len),
            results: Lines::new(blocking, blocking.block),
            sums: vec![
                blocking.simd.zero();
                blocking.lines * (blocking.geometry.time().kernel + 1)
            ],
        }
    }

    fn bytes(blocking: &Blocking<S, L>, phases: &Phases) -> usize {
        let weights = Parameters::<S>::bytes(blocking.lines, blocking.geometry.time().kernel);
        let lines =
            Lines::bytes(blocking, phases.strips.len) + Lines::bytes(blocking, blocking.block);
        Convolver::bytes(blocking) + weights + lines + with_totals(weights, blocking.split_blocks)
    }

    /// The input, which is absent if nothing reads it.
    fn input(&self) -> Values<'a, S::Elem> {
        self.inputs.input.unwrap_or(Values::Full(&[]))
    }

    /// Writes the task's part of `input_grad`, and its `sums` for the parameters.
    ///
    /// # Safety
    ///
    /// No other call may have the same `task`.
    unsafe fn accumulate(
        &mut self,
        task: Task,
        input_grad: Option<&StoredOutput<S::Elem>>,
        sums: &mut [S::Elem],
    ) {
        let plan = self.plan;
        let task = plan.blocking.task(task.tiles.start, task.split);
        self.start(&task.channels);
        let mut long_sums = LongSums::<S::Elem>::new();
        for (block, next) in plan.blocking.blocks(&task) {
            let count = block.steps.len().next_multiple_of(Blocking::<S, L>::TILE);
            self.stage_grads(&block, count);
            if let Some(input_grad) = input_grad {
                // SAFETY: any two blocks differ in their item, their band or their steps.
                let region =
                    unsafe { input_grad.region(L::area(&block.input, plan.input_steps(&block))) };
                self.write_input_grad(&block, next.as_ref(), count, region);
            }
            if plan.wanted.parameters {
                long_sums.make_room(1, &mut self.sums);
                self.add_parameter_grads(&block, count);
            }
        }
        long_sums.finish(&mut self.sums);
        self.collect_sums(sums);
    }

    /// Turns to another band.
    fn start(&mut self, channels: &Range<usize>) {
        let Blocking { simd, ref geometry, .. } = self.plan.blocking;
        let (weight, bias) = (self.inputs.weight.full(), self.inputs.bias.map(Values::full));
        self.convolver.start(channels, weight, bias);
        self.weights.load::<L>(
            simd,
            parts(channels.clone(), L::WIDTH),
            weight,
            None,
            geometry.time().kernel,
        );
        self.sums.fill(simd.zero());
    }

    /// Reduces the vectors of sums to one number for each tap, and the bias, of each channel.
    fn collect_sums(&self, sums: &mut [S::Elem]) {
        let taps = &self.plan.blocking.filter.taps;
        let slots = taps.len() + 1;
        for (channel, sums) in sums.chunks_mut(slots).enumerate() {
            let order = taps.iter().copied().chain([taps.len()]);
            for (slot, &vector) in order.zip(&self.sums[channel / L::WIDTH * slots..]) {
                sums[slot] = L::collect(vector, channel % L::WIDTH);
            }
        }
    }

    /// Stages the gradient before the activation, whose argument is computed again rather than kept.
    fn stage_grads(&mut self, block: &Block, count: usize) {
        let Plan { blocking, phases, .. } = self.plan;
        for strip in &phases.strips.strips {
            let steps = Steps::run(block.steps.start as isize + strip.offset, count + strip.halo);
            self.grads.load(blocking.simd, self.inputs.grad, &block.output, steps, strip.slot);
            if blocking.geometry.activation() != Activation::Identity {
                for run in parts(steps.within(block.output.len), blocking.block) {
                    let outputs = Steps::run(steps.at(run.start) as isize, run.len());
                    self.apply_derivative(block, outputs, strip.slot + run.start);
                }
            }
        }
    }

    /// To the staged gradients of `outputs`, which start at `slot`.
    fn apply_derivative(&mut self, block: &Block, outputs: Steps, slot: usize) {
        let blocking = &self.plan.blocking;
        self.convolver.convolve(self.input(), &block.input, outputs, &mut self.results, &mut []);
        let lines = self.results.lines(&block.output).zip(self.grads.lines_mut(&block.output));
        let len = outputs.count * L::WIDTH;
        for (values, grads) in lines {
            let grads = &mut grads[slot * L::WIDTH..][..len];
            chain(blocking.simd, blocking.geometry.activation(), &values[..len], grads);
        }
    }

    fn write_input_grad(
        &mut self,
        block: &Block,
        next: Option<&Block>,
        count: usize,
        mut region: StoredRegion<S::Elem>,
    ) {
        let Plan { blocking, phases, wanted, .. } = self.plan;
        let simd = blocking.simd;
        let stride = blocking.geometry.time().stride;
        let band = &block.input;
        let inputs = self.plan.input_steps(block);
        let grad_of =
            |next: &Block| self.inputs.grad.prefetcher(L::area(&next.output, next.steps.clone()));
        let own_input = wanted.parameters.then(|| blocking.inputs_of(block, self.input()));
        let mut ahead = [
            region.prefetcher(),
            next.map(grad_of).unwrap_or_default(),
            own_input.unwrap_or_default(),
        ];
        for phase in 0..stride.min(inputs.len()) {
            let (filter, first_tap) = phases.filter(phase);
            let lines =
                self.grads.lines(band).zip(self.weights.lines()).zip(self.results.lines_mut(band));
            simd.vectorize(
                #[inline(always)]
                || {
                    for ((line, (weights, zero)), results) in lines {
                        let weights = &weights[*first_tap..][..filter.taps.len()];
                        let results = &mut results[..count * L::WIDTH];
                        filter.apply(simd, line, (weights, zero), results, &mut ahead);
                    }
                },
            );
            let count = (inputs.len() - phase).div_ceil(stride);
            let steps = Steps { first: (inputs.start + phase) as isize, stride, count };
            self.results.store(simd, band, steps, &mut region, inputs.start);
        }
    }

    fn add_parameter_grads(&mut self, block: &Block, count: usize) {
        let Plan { blocking, phases, .. } = self.plan;
        let simd = blocking.simd;
        let taps = blocking.geometry.time().kernel;
        let band = &block.input;
        self.convolver.stage(self.input(), band, Steps::run(block.steps.start as isize, count));
        let own = phases.own_slot() * L::WIDTH;
        let lines = self.convolver.input.lines(band).zip(self.grads.lines(band));
        let lines = lines.zip(self.sums.chunks_exact_mut(taps + 1));
        simd.vectorize(
            #[inline(always)]
            || {
                for ((line, grads), sums) in lines {
                    let grads = &grads[own..][..count * L::WIDTH];
                    blocking.filter.correlate(simd, line, grads, sums);
                    sums[taps] = simd.add(sums[taps], sum_vectors(simd, grads));
                }
            },
        );
    }
}

/// Of a multiple of four vectors, in four sums that do not wait for each other.
#[inline(always)]
fn sum_vectors<S: Simd>(simd: S, values: &[S::Elem]) -> S::Vector {
    let mut sums = [simd.zero(); 4];
    for four in values.chunks_exact(4 * S::LANES) {
        for (i, sum) in sums.iter_mut().enumerate() {
            *sum = simd.add(*sum, simd.load(&four[i * S::LANES..]));
        }
    }
    simd.add(simd.add(sums[0], sums[1]), simd.add(sums[2], sums[3]))
}
