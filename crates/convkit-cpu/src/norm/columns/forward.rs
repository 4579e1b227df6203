//! The forward pass, given the moments.

#![allow(unsafe_code)]

use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output as Outputs;

use super::strips::{MOST_VECTORS, NAME, Standardiser, Strip, Strips, affine};
use crate::context::Context;
use crate::finish::{Activator, Arguments};
use crate::kernel::{AnyKernel, Kernel};
use crate::output::{Output, Region};
use crate::prefetch::prefetch;
use crate::simd::Simd;

/// Rows ahead that memory is fetched.
const AHEAD: usize = 3;

pub(in crate::norm) fn plan<S: Simd>(
    simd: S,
    norm: &Norm,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan(Strips::new(simd, &norm.geometry, context)).erased()
}

struct Plan<S>(Strips<S>);

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Norm;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        0
    }

    fn run(&self, inputs: NormInputs<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let strips = &self.0;
        let mut output = Output::new(&strips.context, inputs.input.len());
        output.fault_in(&strips.context);
        strips.workers.for_each(strips.tasks(), |task| {
            for strip in task.map(|index| strips.get(index)) {
                // SAFETY: strips do not overlap.
                self.normalise(&inputs, &strip, unsafe { output.region(strip.area) });
            }
        });
        // SAFETY: the strips cover the result, and each writes all its rows.
        Outputs { output: unsafe { output.finish() } }
    }
}

impl<S: Simd> Plan<S> {
    fn normalise(
        &self,
        inputs: &NormInputs<&[S::Elem]>,
        strip: &Strip,
        mut region: Region<S::Elem>,
    ) {
        let strips = &self.0;
        let simd = strips.simd;
        let activator = Activator::new(strips.geometry.activation());
        simd.vectorize(
            #[inline(always)]
            || {
                let standardiser = Standardiser::new(strips, strip, inputs);
                let mut buffer = [simd.zero(); MOST_VECTORS];
                for channel in 0..strips.channels {
                    let values = strip.row(inputs.input, channel);
                    prefetch(values, AHEAD * strip.area.pitch, values.len());
                    region.prefetch(channel + AHEAD, 0, values.len());
                    let arguments = Arguments {
                        values: standardiser.stage(values, &mut buffer),
                        affine: affine(inputs, channel),
                        residual: inputs.residual.map(|residual| strip.row(residual, channel)),
                    };
                    arguments.finish(simd, &activator, &mut region, [channel, 0]);
                }
            },
        );
    }
}
