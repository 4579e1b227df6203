//! The forward pass, given the moments.

#![allow(unsafe_code)]

use bytemuck::cast_slice_mut;
use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output as Outputs;

use super::standardise::{Affine, Parameter};
use super::strips::{NAME, Strip, Strips};
use crate::activation::activate;
use crate::context::Context;
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::parallel::Workers;
use crate::scratch::Scratch;
use crate::simd::Simd;

pub(in crate::norm) fn plan<S: Simd>(
    simd: S,
    norm: &Norm,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let strips = Strips::of_small_chunks(simd, &norm.geometry, context);
    Plan { workers: strips.workers(2, 0), strips }.erased()
}

struct Plan<S> {
    strips: Strips<S>,
    workers: Workers,
}

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Norm;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.workers.scratch_bytes() + 2 * Parameter::bytes(&self.strips)
    }

    fn run(&self, inputs: NormInputs<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let strips = &self.strips;
        let affine = Affine::new(strips, inputs);
        let output = Output::new(&strips.context, inputs.input.len());
        self.workers.for_each_with(
            strips.tasks(),
            || [strips.buffer(), strips.buffer()],
            |buffers, task| {
                for strip in task.map(|index| strips.get(index)) {
                    // SAFETY: strips do not overlap.
                    let region = unsafe { output.region(strips.area(&strip)) };
                    normalise(&affine, &strip, buffers, region);
                }
            },
        );
        // SAFETY: the strips cover the result, and each stores all its chunks.
        Outputs { output: unsafe { output.finish() } }
    }
}

fn normalise<S: Simd>(
    affine: &Affine<S>,
    strip: &Strip,
    [buffer, spare]: &mut [Scratch<S::Vector>; 2],
    mut region: Region<S::Elem>,
) {
    let strips = affine.strips;
    let simd = strips.simd;
    simd.vectorize(
        #[inline(always)]
        || {
            let sets = affine.of_strip(strip);
            for chunk in strips.chunks() {
                let staged = affine.standardised(strip, &sets, &chunk, buffer);
                affine.scale_and_shift(&sets, &chunk, staged);
                if let Some(residual) = affine.inputs.residual {
                    let residual = strips.load(residual, strip, &chunk, spare);
                    for (value, residual) in staged.iter_mut().zip(residual) {
                        *value = simd.add(*value, *residual);
                    }
                }
                activate(simd, strips.geometry.activation(), cast_slice_mut(staged));
                strips.store(staged, strip, &chunk, spare, &mut region);
            }
        },
    );
}
