//! The gradients: one pass over a strip for its sums, and one for its input's gradient.

#![allow(unsafe_code)]

use convkit_geometry::norm::{NormGrad, NormGradInputs, NormGrads, NormInputs};
use convkit_geometry::operator::Wanted;

use super::strips::{MOST_VECTORS, NAME, Row, Standardiser, Strip, Strips, affine};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::long_sums::LongSums;
use crate::norm::chained::Chainer;
use crate::norm::shares::{Share, parameter_grads};
use crate::output::{Output, Region};
use crate::pieces::for_each_piece;
use crate::prefetch::prefetch;
use crate::simd::Simd;

pub(in crate::norm) fn plan_grad<S: Simd>(
    simd: S,
    operator: &NormGrad,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan { strips: Strips::new(simd, &operator.geometry, context), wanted: operator.wanted }
        .erased()
}

struct Plan<S> {
    strips: Strips<S>,
    wanted: Wanted,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = NormGrad;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.strips.tasks().len() * self.strips.channels * size_of::<Share>()
    }

    fn run(&self, inputs: NormGradInputs<&[S::Elem]>, _: &[S::Elem]) -> NormGrads<Vec<S::Elem>> {
        let strips = &self.strips;
        let (inputs, grad) = inputs.split();
        let mut output = self.wanted.input.then(|| Output::new(&strips.context, grad.len()));
        output.iter_mut().for_each(|output| output.fault_in(&strips.context));
        let mut shares = vec![[0.0; 2]; strips.tasks().len() * strips.channels];
        strips.workers.for_each_with(
            strips.tasks().zip(shares.chunks_mut(strips.channels)),
            || Worker::new(strips, inputs, grad),
            |worker, (task, shares)| {
                for strip in task.map(|index| strips.get(index)) {
                    // SAFETY: strips do not overlap.
                    let region = output.as_ref().map(|output| unsafe { output.region(strip.area) });
                    worker.differentiate(&strip, shares, region);
                }
            },
        );
        let [gamma, beta] = parameter_grads(self.wanted, &shares, strips.channels);
        // SAFETY: the strips cover the result, and each writes all its rows.
        NormGrads { input: output.map(|output| unsafe { output.finish() }), gamma, beta }
    }
}

/// For each vector of columns, the sums of `gamma * grad * standardised` and of `gamma * grad`.
type Feedback<S> = [[<S as Simd>::Vector; 2]];

struct Worker<'a, S: Simd> {
    strips: &'a Strips<S>,
    inputs: NormInputs<&'a [S::Elem]>,
    grad: &'a [S::Elem],
    chainer: Chainer<S>,
    standardised: Row<S>,
}

impl<'a, S: Simd> Worker<'a, S> {
    fn new(strips: &'a Strips<S>, inputs: NormInputs<&'a [S::Elem]>, grad: &'a [S::Elem]) -> Self {
        let chainer = Chainer::new(strips.simd, strips.geometry.activation());
        Self { strips, inputs, grad, chainer, standardised: [strips.simd.zero(); MOST_VECTORS] }
    }

    /// Adds to the `shares` of all the channels.
    fn differentiate(
        &mut self,
        strip: &Strip,
        shares: &mut [Share],
        region: Option<Region<S::Elem>>,
    ) {
        let simd = self.strips.simd;
        simd.vectorize(
            #[inline(always)]
            || {
                let standardiser = Standardiser::new(self.strips, strip, &self.inputs);
                let feedback =
                    &mut [[simd.zero(); 2]; MOST_VECTORS][..strip.area.len.div_ceil(S::LANES)];
                let mut long_sums = LongSums::<S::Elem>::new();
                for (channel, share) in shares.iter_mut().enumerate() {
                    region.iter().for_each(|region| region.prefetch(channel, 0, strip.area.len));
                    long_sums.make_room(1, feedback);
                    let [weighted, plain] = self.add_row(strip, &standardiser, channel, feedback);
                    *share = [share[0] + weighted.into(), share[1] + plain.into()];
                }
                long_sums.finish(feedback);
                let Some(mut region) = region else { return };
                for channel in 0..self.strips.channels {
                    self.write_row(strip, &standardiser, channel, feedback, &mut region);
                }
            },
        );
    }

    /// Returns the row's sums of `grad * standardised` and of `grad`.
    #[inline(always)]
    fn add_row(
        &mut self,
        strip: &Strip,
        standardiser: &Standardiser<S>,
        channel: usize,
        feedback: &mut Feedback<S>,
    ) -> [S::Elem; 2] {
        let simd = self.strips.simd;
        let standardised =
            standardiser.stage(strip.row(self.inputs.input, channel), &mut self.standardised);
        let run = self.chainer.run(
            standardised,
            affine(&self.inputs, channel),
            strip.row(self.grad, channel),
        );
        let mut weighted = simd.zero();
        let mut plain = simd.zero();
        for_each_piece::<S>(
            standardised.len(),
            #[inline(always)]
            |piece| {
                let [values, grads] = run.load(piece);
                let products = simd.mul(values, grads);
                weighted = simd.add(weighted, products);
                plain = simd.add(plain, grads);
                let [slope, base] = &mut feedback[piece.vector::<S>()];
                *slope = simd.mul_add(products, run.affine.scale, *slope);
                *base = simd.mul_add(grads, run.affine.scale, *base);
            },
        );
        [simd.sum_lanes(weighted), simd.sum_lanes(plain)]
    }

    /// It also fetches the row of the next strip.
    #[inline(always)]
    fn write_row(
        &mut self,
        strip: &Strip,
        standardiser: &Standardiser<S>,
        channel: usize,
        feedback: &Feedback<S>,
        region: &mut Region<S::Elem>,
    ) {
        let simd = self.strips.simd;
        let weight = simd.splat(S::Elem::from_f64(-1.0 / self.strips.channels as f64));
        let input = strip.row(self.inputs.input, channel);
        let grad = strip.row(self.grad, channel);
        let run = self.chainer.run(
            standardiser.stage(input, &mut self.standardised),
            affine(&self.inputs, channel),
            grad,
        );
        region.write_with(
            simd,
            channel,
            0,
            input.len(),
            #[inline(always)]
            |piece| {
                prefetch(input, strip.ahead + piece.at, 1);
                prefetch(grad, strip.ahead + piece.at, 1);
                let [values, grads] = run.load(piece);
                let [slope, base] = feedback[piece.vector::<S>()];
                let indirect = simd.mul(simd.mul_add(values, slope, base), weight);
                let factors = standardiser.factors[piece.vector::<S>()];
                simd.mul(simd.mul_add(grads, run.affine.scale, indirect), factors)
            },
        );
    }
}
