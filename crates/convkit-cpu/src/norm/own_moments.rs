//! A norm by its own moments: the kernel that finds them, and then the one that applies them.

use convkit_geometry::norm::{
    MeanAndVariance, NormByOwnMoments, OutputAndMoments, OwnMomentsInputs,
};
use convkit_geometry::operator::{Input, Output, Slots};

use super::select::{plan, plan_moments};
use crate::context::Context;
use crate::float::Float;
use crate::kernel::{AnyKernel, Kernel};
use crate::simd::Simd;
use crate::storage::{Stored, Values};

pub(crate) fn plan_by_own_moments<S: Simd>(
    simd: S,
    operator: &NormByOwnMoments,
    context: &Context,
) -> AnyKernel<S::Elem> {
    let moments = plan_moments(simd, &operator.moments(), context);
    Plan { moments, norm: plan(simd, &operator.norm, context) }.erased()
}

struct Plan<T> {
    moments: AnyKernel<T>,
    norm: AnyKernel<T>,
}

impl<T: Float> Kernel<T> for Plan<T> {
    type Operator = NormByOwnMoments;

    fn name(&self) -> &'static str {
        self.norm.name()
    }

    fn scratch_bytes(&self) -> usize {
        self.moments.scratch_bytes().max(self.norm.scratch_bytes())
    }

    fn run(&self, inputs: OwnMomentsInputs<&[T]>, _: &[T]) -> OutputAndMoments<Vec<T>> {
        let MeanAndVariance { mean, variance } = run(&self.moments, Input { input: inputs.input });
        let Output { output } = run(&self.norm, inputs.with_moments(&mean, &variance));
        OutputAndMoments { output, mean, variance }
    }
}

fn run<'a, T: Float, Outputs: Slots<Vec<T>, Vec<i32>>>(
    kernel: &AnyKernel<T>,
    inputs: impl Slots<&'a [T], &'a [i32]>,
) -> Outputs {
    let outputs = kernel.run(inputs.into_named().map_floats(Values::Full), &[]);
    Outputs::from_named(outputs.map_floats(Stored::full))
}
