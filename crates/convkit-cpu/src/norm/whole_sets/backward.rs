//! The gradients: one pass over a set for its sums, and one for its input's gradient.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::norm::{NormGrad, NormGradInputs, NormGrads, NormInputs, Sets};
use convkit_geometry::operator::Wanted;

use super::sets::{NAME, WholeSets, affine};
use crate::context::Context;
use crate::finish::Affine;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::norm::chained::Chainer;
use crate::norm::factor::norm_factor;
use crate::norm::shares::{Share, parameter_grads};
use crate::norm::totals::Totals;
use crate::output::{Output, Region};
use crate::parts::parts;
use crate::pieces::for_each_piece;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan { sets: WholeSets::new(simd, &operator.geometry, context), wanted: operator.wanted }
        .erased()
}

struct Plan<S> {
    sets: WholeSets<S>,
    wanted: Wanted,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = NormGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.shares() * size_of::<Share>()
    }

    fn run(&self, inputs: NormGradInputs<&[S::Elem]>, _: &[S::Elem]) -> NormGrads<Vec<S::Elem>> {
        let sets = &self.sets;
        let (inputs, grad) = inputs.split();
        let output = self.wanted.input.then(|| Output::new(&sets.context, grad.len()));
        let mut shares = vec![[0.0; 2]; self.shares()];
        sets.workers.for_each_with(
            sets.tasks().zip(shares.chunks_mut(sets.task_sets() * sets.set_planes)),
            || Worker::new(sets, inputs, grad),
            |worker, (task, shares)| {
                let shares = shares.chunks_mut(sets.block_sets * sets.set_planes);
                for (block, shares) in parts(task, sets.block_sets).zip(shares) {
                    let area = sets.area(sets.planes(block.clone()));
                    // SAFETY: blocks do not overlap.
                    let region = output.as_ref().map(|output| unsafe { output.region(area) });
                    worker.differentiate(block, shares, region);
                }
            },
        );
        let [gamma, beta] = parameter_grads(self.wanted, &shares, inputs.gamma.len());
        // SAFETY: the blocks cover the result, and each writes all its planes.
        NormGrads { input: output.map(|output| unsafe { output.finish() }), gamma, beta }
    }
}

impl<S: Simd> Plan<S> {
    /// One for each plane of each set.
    fn shares(&self) -> usize {
        self.sets.geometry.set_count() * self.sets.set_planes
    }
}

/// One channel of one set.
#[derive(Clone, Copy)]
struct Channel<T> {
    plane: usize,
    affine: Affine<T>,
    /// What the set's mean and variance give back to each of its inputs.
    base: T,
    /// As the base, for each unit of the input's deviation from the mean.
    slope: T,
}

struct Worker<'a, S: Simd> {
    sets: &'a WholeSets<S>,
    inputs: NormInputs<&'a [S::Elem]>,
    grad: &'a [S::Elem],
    chainer: Chainer<S>,
    /// Of the current block.
    channels: Vec<Channel<S::Elem>>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(sets: &'a WholeSets<S>, inputs: NormInputs<&'a [S::Elem]>, grad: &'a [S::Elem]) -> Self {
        let chainer = Chainer::new(sets.simd, sets.geometry.activation());
        Self { sets, inputs, grad, chainer, channels: Vec::new() }
    }

    /// Fills one of `shares` for each plane of the `block` of sets.
    fn differentiate(
        &mut self,
        block: Range<usize>,
        shares: &mut [Share],
        region: Option<Region<S::Elem>>,
    ) {
        self.channels.clear();
        for (set, shares) in block.zip(shares.chunks_mut(self.sets.set_planes)) {
            self.add_set(set, shares, region.as_ref());
        }
        if let Some(region) = region {
            self.input_grad(region);
        }
    }

    /// Appends its channels to those of the block.
    fn add_set(&mut self, set: usize, shares: &mut [Share], region: Option<&Region<S::Elem>>) {
        let sets = self.sets;
        let factor = norm_factor(self.inputs.variance[set].into(), sets.geometry.epsilon());
        let weight = 1.0 / sets.geometry.set_len() as f64;
        let first = self.channels.len();
        let mut base = 0.0;
        let mut slope = 0.0;
        for (plane, share) in sets.planes(set..set + 1).zip(shares) {
            let affine = affine(&self.inputs, set, plane % self.inputs.gamma.len(), factor);
            let [weighted, plain] = self.sums(plane, affine, region);
            *share = [factor * weighted, plain];
            let scale = affine.scale.into() * weight;
            base -= scale * plain;
            slope -= scale * factor * factor * weighted;
            self.channels.push(Channel {
                plane,
                affine,
                base: S::Elem::ZERO,
                slope: S::Elem::ZERO,
            });
        }
        for channel in &mut self.channels[first..] {
            channel.base = S::Elem::from_f64(base);
            channel.slope = S::Elem::from_f64(slope);
        }
    }

    /// Of the gradients times the deviations, and of the gradients. It also fetches the `region`.
    fn sums(
        &mut self,
        plane: usize,
        affine: Affine<S::Elem>,
        region: Option<&Region<S::Elem>>,
    ) -> [f64; 2] {
        let sets = self.sets;
        let simd = sets.simd;
        let first_column = self.channels.len() * sets.positions;
        simd.vectorize(
            #[inline(always)]
            || {
                let mut totals = Totals::new(simd);
                for item in 0..sets.items {
                    let input = sets.values(self.inputs.input, item, plane..plane + 1);
                    let grad = sets.values(self.grad, item, plane..plane + 1);
                    for columns in parts(0..sets.positions, WholeSets::<S>::RUN) {
                        let run = self.chainer.run(
                            &input[columns.clone()],
                            affine,
                            &grad[columns.start..],
                        );
                        let result = region.map_or(grad as *const _, |region| region.ahead(item));
                        let mut weighted = simd.zero();
                        let mut plain = simd.zero();
                        for_each_piece::<S>(
                            columns.len(),
                            #[inline(always)]
                            |piece| {
                                prefetch(result, first_column + columns.start + piece.at, 1);
                                let [deviations, grads] = run.load(piece);
                                weighted = simd.mul_add(grads, deviations, weighted);
                                plain = simd.add(plain, grads);
                            },
                        );
                        totals.add([weighted, plain], columns.len());
                    }
                }
                totals.finish()
            },
        )
    }

    /// Of the block. It also fetches the next one.
    fn input_grad(&mut self, mut region: Region<S::Elem>) {
        let sets = self.sets;
        for item in 0..sets.items {
            sets.simd.vectorize(
                #[inline(always)]
                || {
                    for index in 0..self.channels.len() {
                        self.write_plane(item, index, &mut region);
                    }
                },
            );
        }
    }

    /// The input's gradient in one item, and in the block's channel of this `index`.
    #[inline(always)]
    fn write_plane(&mut self, item: usize, index: usize, region: &mut Region<S::Elem>) {
        let sets = self.sets;
        let simd = sets.simd;
        let Channel { plane, affine, base, slope } = self.channels[index];
        let input = sets.values(self.inputs.input, item, plane..plane + 1);
        let grad = sets.values(self.grad, item, plane..plane + 1);
        // Fixed moments give nothing back, even to an infinite input.
        let is_fixed = sets.geometry.sets() == Sets::Fixed;
        for columns in parts(0..sets.positions, WholeSets::<S>::RUN) {
            let run = self.chainer.run(&input[columns.clone()], affine, &grad[columns.start..]);
            let ahead = sets.block_pitch() + columns.start;
            region.write_with(
                simd,
                item,
                index * sets.positions + columns.start,
                columns.len(),
                #[inline(always)]
                |piece| {
                    prefetch(input, ahead + piece.at, 1);
                    prefetch(grad, ahead + piece.at, 1);
                    let [deviations, grads] = run.load(piece);
                    let feedback = simd.mul_add(deviations, simd.splat(slope), simd.splat(base));
                    simd.mul_add(
                        grads,
                        run.affine.scale,
                        if is_fixed { simd.zero() } else { feedback },
                    )
                },
            );
        }
    }
}
