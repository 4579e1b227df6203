//! The gradients. A strip holds whole sets, so its sums and its input's gradient need one trip.

#![allow(unsafe_code)]

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use convkit_geometry::Activation;
use convkit_geometry::norm::{NormGrad, NormGradInputs, NormGrads, Sets};
use convkit_geometry::operator::Wanted;

use super::standardise::{Affine, Parameter, SetValues, vector_columns};
use super::strips::{MOST_VECTORS, NAME, Strip, Strips};
use crate::activation::chain;
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::{LongSums, RUN};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::parts::parts;
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let strips = Strips::of_whole_sets(simd, &operator.geometry, context);
    let task_columns = strips.columns.min(strips.task_sets());
    // With their totals.
    let sums_bytes = 2 * strips.rows * (task_columns + S::LANES) * size_of::<[S::Elem; 2]>();
    let workers = strips.workers(3, sums_bytes);
    Plan { strips, workers, wanted: operator.wanted, task_columns }.erased()
}

struct Plan<S> {
    strips: Strips<S>,
    workers: Workers,
    wanted: Wanted,
    /// The most columns that one task meets.
    task_columns: usize,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = NormGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        let strips = &self.strips;
        let summaries = strips.tasks().len() * self.summary_len() * size_of::<S::Elem>();
        let totals = strips.rows * strips.columns * size_of::<[f64; 2]>();
        self.workers.scratch_bytes() + 2 * Parameter::bytes(strips) + summaries + totals
    }

    fn run(&self, inputs: NormGradInputs<&[S::Elem]>, _: &[S::Elem]) -> NormGrads<Vec<S::Elem>> {
        let strips = &self.strips;
        let (inputs, grad) = inputs.split();
        let affine = Affine::new(strips, inputs);
        let output = self.wanted.input.then(|| Output::new(&strips.context, grad.len()));
        let mut summaries = vec![S::Elem::ZERO; strips.tasks().len() * self.summary_len()];
        self.workers.for_each_with(
            strips.tasks().zip(summaries.chunks_mut(self.summary_len())),
            || Worker::new(self, &affine, grad),
            |worker, (task, summary)| {
                let mut sums = ParameterSums::new(self, strips.get(task.start).sets.start);
                for strip in task.map(|index| strips.get(index)) {
                    // SAFETY: strips do not overlap.
                    let region = |output| unsafe { Output::region(output, strips.area(&strip)) };
                    worker.differentiate(&strip, &mut sums, output.as_ref().map(region));
                }
                sums.summarise(summary);
            },
        );
        let [gamma, beta] =
            [0, 1].map(|half| self.wanted.parameters.then(|| self.combine(&summaries, half)));
        // SAFETY: the strips cover the result, and each stores all its chunks.
        NormGrads { input: output.map(|output| unsafe { output.finish() }), gamma, beta }
    }
}

impl<S: Simd> Plan<S> {
    /// A task's sums are `[2, rows, task_columns]`: for gamma, and then for beta.
    fn summary_len(&self) -> usize {
        2 * self.strips.rows * self.task_columns
    }

    /// Adds up one `half` of each task's summary, in f64.
    fn combine(&self, summaries: &[S::Elem], half: usize) -> Vec<S::Elem> {
        let Strips { columns, rows, .. } = self.strips;
        let mut totals = vec![0.0; columns * rows];
        for (task, summary) in self.strips.tasks().zip(summaries.chunks(self.summary_len())) {
            let first = self.strips.get(task.start).sets.start % columns;
            let own_rows = summary.chunks(self.task_columns).skip(half * rows).take(rows);
            for (row, sums) in own_rows.enumerate() {
                for (column, &sum) in (first..columns).chain(0..first).zip(sums) {
                    totals[column * rows + row] += sum.into();
                }
            }
        }
        totals.into_iter().map(S::Elem::from_f64).collect()
    }
}

/// One task's share of the gradients of gamma and beta.
struct ParameterSums<'a, S: Simd> {
    plan: &'a Plan<S>,
    /// Columns count from this set's.
    first_set: usize,
    /// `[2, rows, pitch]`. A vector that starts in the last column spills into the rest of the pitch.
    sums: Scratch<S::Elem>,
    pitch: usize,
    long_sums: LongSums<S::Elem>,
}

impl<'a, S: Simd> ParameterSums<'a, S> {
    fn new(plan: &'a Plan<S>, first_set: usize) -> Self {
        let pitch = plan.task_columns + S::LANES - 1;
        let sums = Scratch::zeros(2 * plan.strips.rows * pitch);
        Self { plan, first_set, sums, pitch, long_sums: LongSums::new() }
    }

    fn summarise(mut self, summary: &mut [S::Elem]) {
        self.long_sums.finish(&mut self.sums);
        let rows = summary.chunks_mut(self.plan.task_columns).zip(self.sums.chunks(self.pitch));
        for (totals, sums) in rows {
            for sums in sums.chunks(self.plan.strips.columns) {
                totals.iter_mut().zip(sums).for_each(|(total, &sum)| *total += sum);
            }
        }
    }
}

/// For each vector of a strip, the sums over its sets of `gamma * grad * standardised`, and of
/// `gamma * grad`.
type Feedback<S> = [[<S as Simd>::Vector; 2]];

struct Worker<'a, S: Simd> {
    affine: &'a Affine<'a, S>,
    grad: &'a [S::Elem],
    standardised: Scratch<S::Vector>,
    /// Of the activation's argument.
    grads: Scratch<S::Vector>,
    spare: Scratch<S::Vector>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(plan: &Plan<S>, affine: &'a Affine<'a, S>, grad: &'a [S::Elem]) -> Self {
        let [standardised, grads, spare] = [(); 3].map(|()| plan.strips.buffer());
        Self { affine, grad, standardised, grads, spare }
    }

    fn differentiate(
        &mut self,
        strip: &Strip,
        sums: &mut ParameterSums<S>,
        region: Option<Region<S::Elem>>,
    ) {
        let strips = self.affine.strips;
        let sets = strips.simd.vectorize(
            #[inline(always)]
            || self.affine.of_strip(strip),
        );
        let feedback = &mut [[strips.simd.zero(); 2]; MOST_VECTORS][..strip.vectors];
        let mut long_sums = LongSums::<S::Elem>::new();
        let columns = vector_columns::<S>(strip.sets.start - sums.first_set, strips.columns);
        for chunk in strips.chunks() {
            self.stage(strip, &sets, &chunk);
            for block in parts(chunk.clone(), RUN / strips.run * strips.run) {
                long_sums.make_room(1, feedback);
                sums.long_sums.make_room(strip.vectors, &mut sums.sums);
                self.add_block(&sets, [&chunk, &block], &columns, sums, feedback);
            }
        }
        long_sums.finish(feedback);
        let Some(mut region) = region else { return };
        for chunk in strips.chunks() {
            if !strips.is_one_chunk() {
                self.stage(strip, &sets, &chunk);
            }
            self.back_to_input(&sets, &chunk, feedback);
            strips.store(&self.grads, strip, &chunk, &mut self.spare, &mut region);
        }
    }

    fn stage(&mut self, strip: &Strip, sets: &SetValues<S>, chunk: &Range<usize>) {
        let affine = self.affine;
        let Strips { simd, ref geometry, .. } = *affine.strips;
        let grads = affine.strips.load(self.grad, strip, chunk, &mut self.grads);
        simd.vectorize(
            #[inline(always)]
            || {
                let standardised = affine.standardised(strip, sets, chunk, &mut self.standardised);
                if geometry.activation() != Activation::Identity {
                    let arguments = &mut self.spare[..grads.len()];
                    arguments.copy_from_slice(standardised);
                    affine.scale_and_shift(sets, chunk, arguments);
                    chain(
                        simd,
                        geometry.activation(),
                        cast_slice(arguments),
                        cast_slice_mut(grads),
                    );
                }
            },
        );
    }

    /// Adds one `block` of the members of the staged `chunk` to all the sums. The `columns` of the
    /// vectors count as those of `sums` do.
    fn add_block(
        &self,
        sets: &SetValues<S>,
        [chunk, block]: [&Range<usize>; 2],
        columns: &[usize],
        sums: &mut ParameterSums<S>,
        feedback: &mut Feedback<S>,
    ) {
        let Strips { simd, run, rows, .. } = *self.affine.strips;
        let first_row = block.start / run;
        let pitch = sums.pitch;
        let (gamma_sums, beta_sums) = sums.sums.split_at_mut(rows * pitch);
        let [all_values, all_grads] = [&self.standardised[..], &self.grads[..]];
        simd.vectorize(
            #[inline(always)]
            || {
                for (vector, totals) in feedback.iter_mut().enumerate() {
                    let first = vector * chunk.len() + block.start - chunk.start;
                    let values = &all_values[first..][..block.len()];
                    let grads = &all_grads[first..][..block.len()];
                    let mut own = [simd.zero(); 2];
                    for (index, (values, grads)) in
                        values.chunks(run).zip(grads.chunks(run)).enumerate()
                    {
                        let row = (first_row + index).min(rows - 1);
                        let [weighted, plain] = products(simd, values, grads);
                        let gamma = self.affine.gamma.at(row, sets.columns[vector]);
                        own = [
                            simd.mul_add(gamma, weighted, own[0]),
                            simd.mul_add(gamma, plain, own[1]),
                        ];
                        let at = row * pitch + columns[vector];
                        add_vector(simd, &mut gamma_sums[at..], weighted);
                        add_vector(simd, &mut beta_sums[at..], plain);
                    }
                    *totals = [simd.add(totals[0], own[0]), simd.add(totals[1], own[1])];
                }
            },
        );
    }

    /// Turns the staged gradients into the input's.
    fn back_to_input(&mut self, sets: &SetValues<S>, chunk: &Range<usize>, feedback: &Feedback<S>) {
        let affine = self.affine;
        let Strips { simd, run, rows, .. } = *affine.strips;
        let first_row = chunk.start / run;
        let weight = S::Elem::from_f64(-1.0 / affine.strips.members() as f64);
        let is_fixed = affine.strips.geometry.sets() == Sets::Fixed;
        let all_values = &self.standardised[..];
        let all_grads = &mut self.grads[..];
        simd.vectorize(
            #[inline(always)]
            || {
                for (vector, &[weighted, plain]) in feedback.iter().enumerate() {
                    let slope = simd.mul(weighted, simd.splat(weight));
                    let base = simd.mul(plain, simd.splat(weight));
                    let factor = sets.factors[vector];
                    let values = all_values[vector * chunk.len()..][..chunk.len()].chunks(run);
                    let grads = all_grads[vector * chunk.len()..][..chunk.len()].chunks_mut(run);
                    for (index, (values, grads)) in values.zip(grads).enumerate() {
                        let row = (first_row + index).min(rows - 1);
                        let gamma = affine.gamma.at(row, sets.columns[vector]);
                        for (&value, grad) in values.iter().zip(grads) {
                            let indirect = if is_fixed {
                                simd.zero()
                            } else {
                                simd.mul_add(value, slope, base)
                            };
                            *grad = simd.mul(simd.mul_add(*grad, gamma, indirect), factor);
                        }
                    }
                }
            },
        );
    }
}

/// The sums of `grads * values` and of `grads`.
#[inline(always)]
fn products<S: Simd>(simd: S, values: &[S::Vector], grads: &[S::Vector]) -> [S::Vector; 2] {
    let mut sums = [simd.zero(); 2];
    for (&value, &grad) in values.iter().zip(grads) {
        sums = [simd.mul_add(grad, value, sums[0]), simd.add(grad, sums[1])];
    }
    sums
}

#[inline(always)]
fn add_vector<S: Simd>(simd: S, sums: &mut [S::Elem], vector: S::Vector) {
    simd.store(sums, simd.add(simd.load(sums), vector));
}
