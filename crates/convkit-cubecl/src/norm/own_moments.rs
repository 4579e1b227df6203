//! A normalisation by its own moments: the kernels that find them, and then those that apply them.

use convkit_geometry::norm::{
    MeanAndVariance, NormByOwnMoments, OutputAndMoments, OwnMomentsInputs,
};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::Runtime;

use super::{BySets, MomentsPlan, NormPlan};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;

#[derive(Clone, Debug)]
pub(crate) struct OwnMomentsPlan {
    moments: BySets<MomentsPlan>,
    norm: BySets<NormPlan>,
}

impl Kernel for OwnMomentsPlan {
    type Operator = NormByOwnMoments;

    fn plan(operator: &NormByOwnMoments, context: &Context) -> Self {
        let moments = BySets::<MomentsPlan>::plan(&operator.moments(), context);
        Self { moments, norm: BySets::<NormPlan>::plan(&operator.norm, context) }
    }

    fn name(&self) -> &'static str {
        self.norm.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        [self.moments.allocations(device), self.norm.allocations(device)].concat()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: OwnMomentsInputs<Buffer>,
        OutputAndMoments { output, mean, variance }: OutputAndMoments<Buffer>,
    ) {
        let moments = MeanAndVariance { mean: mean.clone(), variance: variance.clone() };
        self.moments.launch(gpu, Input { input: inputs.input.clone() }, moments);
        self.norm.launch(gpu, inputs.with_moments(mean, variance), Output { output });
    }
}
