//! The forward pass, given the moments. It reads each value once, so it goes in the tensor's order.

#![allow(unsafe_code)]

use std::ops::Range;

use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output as Outputs;

use super::sets::{NAME, WholeSets, affine};
use crate::context::Context;
use crate::finish::{Activator, Arguments};
use crate::kernel::{AnyKernel, Kernel};
use crate::norm::factor::norm_factor;
use crate::output::{Output, Region};
use crate::parts::{Area, blocks, parts};
use crate::prefetch::{LOOKAHEAD, prefetch};
use crate::simd::Simd;

/// Values in a task.
const TASK: usize = 32 << 10;
/// Values that are fetched ahead at once.
const PIECE: usize = 256;

pub(in crate::norm) fn plan<S: Simd>(
    simd: S,
    norm: &Norm,
    context: &Context,
) -> AnyKernel<S::Elem> {
    Plan(WholeSets::new(simd, &norm.geometry, context)).erased()
}

struct Plan<S>(WholeSets<S>);

impl<S: Simd> Kernel<S::Elem> for Plan<S> {
    type Operator = Norm;

    fn name(&self) -> &'static str {
        NAME
    }

    fn scratch_bytes(&self) -> usize {
        self.0.geometry.set_count() * size_of::<f64>()
    }

    fn run(&self, inputs: NormInputs<&[S::Elem]>, _: &[S::Elem]) -> Outputs<Vec<S::Elem>> {
        let WholeSets { ref context, ref geometry, workers, positions, .. } = self.0;
        let factor = |&variance: &S::Elem| norm_factor(variance.into(), geometry.epsilon());
        let factors: Vec<_> = inputs.variance.iter().map(factor).collect();
        let output = Output::new(context, inputs.input.len());
        let tasks =
            blocks([inputs.input.len() / positions, positions], [TASK.div_ceil(positions), TASK]);
        workers.for_each(tasks, |[planes, columns]| {
            // SAFETY: blocks do not overlap.
            let region = unsafe { output.region(Area::block(planes.clone(), columns, positions)) };
            self.normalise(&inputs, &factors, planes, region);
        });
        // SAFETY: the blocks cover the result, and each writes all its planes.
        Outputs { output: unsafe { output.finish() } }
    }
}

impl<S: Simd> Plan<S> {
    /// Fills `region`, which has a row for each of these `planes` of the tensor.
    fn normalise(
        &self,
        inputs: &NormInputs<&[S::Elem]>,
        factors: &[f64],
        planes: Range<usize>,
        mut region: Region<S::Elem>,
    ) {
        let WholeSets { simd, ref geometry, set_planes, .. } = self.0;
        let activator = Activator::new(geometry.activation());
        let Area { start, pitch, len, .. } = region.area();
        let mut channel = planes.start % inputs.gamma.len();
        let mut set = planes.start / set_planes % factors.len();
        let mut member = planes.start % set_planes;
        simd.vectorize(
            #[inline(always)]
            || {
                for row in 0..planes.len() {
                    let affine = affine(inputs, set, channel, factors[set]);
                    for piece in parts(0..len, PIECE) {
                        let at = start + row * pitch + piece.start;
                        let values = &inputs.input[at..][..piece.len()];
                        let residual = inputs.residual.map(|residual| &residual[at..]);
                        prefetch(values, LOOKAHEAD, piece.len());
                        region.prefetch(row, piece.start + LOOKAHEAD, piece.len());
                        let arguments = Arguments { values, affine, residual };
                        arguments.finish(simd, &activator, &mut region, [row, piece.start]);
                    }
                    channel = next_in_cycle(channel, inputs.gamma.len());
                    member = next_in_cycle(member, set_planes);
                    if member == 0 {
                        set = next_in_cycle(set, factors.len());
                    }
                }
            },
        );
    }
}

/// A division would take as long as a small plane does.
#[inline(always)]
fn next_in_cycle(index: usize, len: usize) -> usize {
    if index + 1 == len { 0 } else { index + 1 }
}
