//! All three gradients in one pass.
//!
//! Step `u` of a block stands for output `u`, whose gradient it adds to the parameters', and for the
//! `stride` inputs from `u * stride` on. The inputs with one remainder, a phase, share their taps,
//! so each phase is a filter of stride 1 over the output's gradient.

use std::collections::BTreeMap;

use convkit_geometry::row::RowGeometry;
use convkit_geometry::{Activation, Wanted};

use super::filter::Filter;
use super::layout::{Layout, Steps};
use super::lines::{Convolver, Lines, Parameters};
use super::plan::{Block, Plan, Task};
use super::strips::Strips;
use crate::Element;
use crate::activation::chain;
use crate::long_sums::LongSums;
use crate::output::Output;
use crate::parts::parts;
use crate::rows::Region;
use crate::simd::Simd;

pub(super) fn run<S: Simd, L: Layout<S>>(
    simd: S,
    geometry: &RowGeometry,
    wanted: Wanted,
    operands: &[&[S::Elem]],
) -> Vec<Vec<S::Elem>> {
    log::trace!("Backward of {geometry}: {} on {}", L::NAME, S::NAME);
    let time = geometry.time();
    let channels = geometry.channels();
    let plan = Plan::<S, L>::new(geometry, time.output.max(time.input.div_ceil(time.stride)));
    let input = operands.get(2).copied().unwrap_or_default();
    let pass = Pass::new(simd, &plan, wanted, operands[0], input);

    // For each task and channel, the sum of each tap and of the bias.
    let sums_len = plan.lines * L::WIDTH * (time.kernel + 1);
    let mut sums = vec![S::Elem::ZERO; plan.tasks().len() * sums_len];
    let kernel = |input_grad: &Output<S::Elem>| {
        let tasks = plan.tasks().zip(sums.chunks_mut(sums_len));
        plan.workers().for_each_with(
            tasks,
            || pass.state(),
            |state, (task, sums)| {
                state.convolver.start(&task.channels, operands[1], operands.get(3).copied());
                state.weights.load::<L>(
                    simd,
                    parts(task.channels.clone(), L::WIDTH),
                    operands[1],
                    None,
                    time.kernel,
                );
                pass.run(state, &task, input_grad, sums);
            },
        );
    };
    let len = if wanted.input { geometry.input_shape().iter().product() } else { 0 };
    #[allow(unsafe_code)]
    // SAFETY: the phases of the blocks cover each input step of each channel of each item once.
    let input_grad = unsafe { Output::fill(len, kernel) };

    let mut parameters = vec![S::Elem::ZERO; geometry.weight_len() + channels];
    let (weight_grad, bias_grad) = parameters.split_at_mut(geometry.weight_len());
    for (task, sums) in plan.tasks().zip(sums.chunks(sums_len)) {
        for (channel, sums) in task.channels.zip(sums.chunks(time.kernel + 1)) {
            let totals = weight_grad[channel * time.kernel..][..time.kernel].iter_mut();
            totals
                .chain([&mut bias_grad[channel]])
                .zip(sums)
                .for_each(|(total, &sum)| *total += sum);
        }
    }
    wanted.pick(input_grad, parameters)
}

struct Pass<'a, S: Simd, L> {
    simd: S,
    plan: &'a Plan<'a, S, L>,
    wanted: Wanted,
    grad: &'a [S::Elem],
    input: &'a [S::Elem],
    /// Of the output's gradient: an offset for each tap, then 0 for the block's own outputs.
    strips: Strips,
    /// By phase, each with its first tap in `taps`. A phase that no tap reaches has none.
    filters: BTreeMap<usize, (Filter, usize)>,
    taps: Vec<usize>,
}

struct State<'a, S: Simd, L> {
    convolver: Convolver<'a, S, L>,
    /// Of the phases.
    weights: Parameters<'a, S>,
    grads: Lines<S, L>,
    results: Lines<S, L>,
    /// As the convolver's parameters.
    sums: Vec<S::Vector>,
}

impl<'a, S: Simd, L: Layout<S>> Pass<'a, S, L> {
    fn new(
        simd: S,
        plan: &'a Plan<'a, S, L>,
        wanted: Wanted,
        grad: &'a [S::Elem],
        input: &'a [S::Elem],
    ) -> Self {
        let time = plan.geometry.time();
        let stride = time.stride as isize;
        let taps = if wanted.input { time.kernel } else { 0 };
        let offsets: Vec<isize> =
            (0..taps).map(|tap| -time.tap_offset(tap).div_euclid(stride)).chain([0]).collect();
        let strips = Strips::new(&offsets, 1, plan.block);
        let mut phases = BTreeMap::<usize, Vec<_>>::new();
        for tap in 0..taps {
            let phase = time.tap_offset(tap).rem_euclid(stride) as usize;
            phases.entry(phase).or_default().push((tap, strips.slots[tap] * L::WIDTH));
        }
        let mut filters = BTreeMap::new();
        let mut taps = Vec::new();
        for (phase, own) in phases {
            let filter = Filter::new::<S>(own.into_iter());
            let first = taps.len();
            taps.extend(&filter.taps);
            filters.insert(phase, (filter, first));
        }
        Self { simd, plan, wanted, grad, input, strips, filters, taps }
    }

    fn state(&self) -> State<'_, S, L> {
        let Self { simd, plan, .. } = *self;
        State {
            convolver: Convolver::new(simd, plan),
            weights: Parameters::new(plan.lines, &self.taps),
            grads: Lines::new(plan, self.strips.len),
            results: Lines::new(plan, plan.block),
            sums: vec![simd.zero(); plan.lines * (plan.geometry.time().kernel + 1)],
        }
    }

    fn run(
        &self,
        state: &mut State<S, L>,
        task: &Task,
        input_grad: &Output<S::Elem>,
        sums: &mut [S::Elem],
    ) {
        let mut long_sums = LongSums::<S::Elem>::new();
        state.sums.fill(self.simd.zero());
        for (block, next) in self.plan.blocks(task) {
            let count = block.steps.len().next_multiple_of(Plan::<S, L>::TILE);
            self.stage_grads(state, &block, count);
            if self.wanted.input {
                self.write_input_grad(state, &block, next.as_ref(), count, input_grad);
            }
            if self.wanted.parameters {
                long_sums.make_room(1, &mut state.sums);
                self.add_parameter_grads(state, &block, count);
            }
        }
        long_sums.finish(&mut state.sums);
        let slots = self.plan.geometry.time().kernel + 1;
        for (channel, sums) in sums.chunks_mut(slots).take(task.channels.len()).enumerate() {
            let order = self.plan.filter.taps.iter().copied().chain([slots - 1]);
            for (slot, &vector) in order.zip(&state.sums[channel / L::WIDTH * slots..]) {
                sums[slot] = L::collect(vector, channel % L::WIDTH);
            }
        }
    }

    /// The gradient before the activation, whose argument is computed again rather than kept.
    fn stage_grads(&self, state: &mut State<S, L>, block: &Block, count: usize) {
        let simd = self.simd;
        let activation = self.plan.geometry.activation();
        for strip in &self.strips.strips {
            let steps = Steps::run(block.steps.start as isize + strip.offset, count + strip.halo);
            state.grads.load(simd, self.grad, &block.output, steps, strip.slot);
            if activation == Activation::Identity {
                continue;
            }
            for run in parts(steps.within(block.output.len), self.plan.block) {
                let outputs = Steps::run(steps.at(run.start) as isize, run.len());
                state.convolver.convolve(
                    self.input,
                    &block.input,
                    outputs,
                    &mut state.results,
                    &mut [],
                );
                let lines =
                    state.results.lines(&block.output).zip(state.grads.lines_mut(&block.output));
                let at = (strip.slot + run.start) * L::WIDTH;
                let len = run.len() * L::WIDTH;
                simd.vectorize(
                    #[inline(always)]
                    || {
                        for (values, grads) in lines {
                            chain(activation, &values[..len], &mut grads[at..][..len]);
                        }
                    },
                );
            }
        }
    }

    fn write_input_grad(
        &self,
        State { weights, grads, results, .. }: &mut State<S, L>,
        block: &Block,
        next: Option<&Block>,
        count: usize,
        input_grad: &Output<S::Elem>,
    ) {
        let simd = self.simd;
        let time = self.plan.geometry.time();
        let band = &block.input;
        let [first, end] =
            [block.steps.start, block.steps.end].map(|step| (step * time.stride).min(time.input));
        let mut ahead = [
            input_grad.ahead(|tensor| L::region(tensor, band, first..end)),
            next.map_or_else(Region::default, |next| {
                L::region(self.grad.as_ptr(), &next.output, next.steps.clone())
            }),
            if self.wanted.parameters {
                self.plan.inputs_of(block, self.input)
            } else {
                Region::default()
            },
        ];
        let no_taps = (Filter::default(), 0);
        for phase in 0..time.stride.min(end - first) {
            let (filter, first_tap) = self.filters.get(&phase).unwrap_or(&no_taps);
            let lines = grads.lines(band).zip(weights.lines()).zip(results.lines_mut(band));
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
            let count = (end - first - phase).div_ceil(time.stride);
            let steps = Steps { first: (first + phase) as isize, stride: time.stride, count };
            results.store(simd, input_grad, band, steps);
        }
    }

    fn add_parameter_grads(&self, state: &mut State<S, L>, block: &Block, count: usize) {
        let simd = self.simd;
        let taps = self.plan.geometry.time().kernel;
        let band = &block.input;
        state.convolver.stage(self.input, band, Steps::run(block.steps.start as isize, count));
        let own = self.strips.slots[self.strips.slots.len() - 1] * L::WIDTH;
        let lines = state.convolver.input.lines(band).zip(state.grads.lines(band));
        let lines = lines.zip(state.sums.chunks_exact_mut(taps + 1));
        simd.vectorize(
            #[inline(always)]
            || {
                for ((line, grads), sums) in lines {
                    let grads = &grads[own..][..count * L::WIDTH];
                    self.plan.filter.correlate(simd, line, grads, sums);
                    let mut bias = [simd.zero(); 4];
                    for four in grads.chunks_exact(4 * S::LANES) {
                        for (i, sum) in bias.iter_mut().enumerate() {
                            *sum = simd.add(*sum, simd.load(&four[i * S::LANES..]));
                        }
                    }
                    let bias = simd.add(simd.add(bias[0], bias[1]), simd.add(bias[2], bias[3]));
                    sums[taps] = simd.add(sums[taps], bias);
                }
            },
        );
    }
}
