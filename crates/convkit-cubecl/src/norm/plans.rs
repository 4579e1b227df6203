//! The plans of a norm's four operators, each with either kind of kernel.

use convkit_geometry::norm::{
    MeanAndVariance, Moments, Norm, NormByOwnMoments, NormGeometry, NormGrad, NormGradInputs,
    NormGrads, NormInputs, OutputAndMoments, OwnMomentsInputs, Sets,
};
use convkit_geometry::operator::{Input, Output};
use cubecl::prelude::Runtime;

use super::cells::Cells;
use super::gradient_sums::{GradientSums, SecondLaunch};
use super::positions::Positions;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;

#[derive(Clone, Debug)]
enum Method {
    Cells(Cells),
    Positions(Positions),
}

impl Method {
    fn new(geometry: &NormGeometry, context: &Context) -> Self {
        match geometry.sets() {
            Sets::Positions => Self::Positions(Positions::new(geometry, 1, context)),
            Sets::Groups(groups) if geometry.is_rows() => {
                Self::Positions(Positions::new(geometry, groups, context))
            }
            Sets::Groups(_) | Sets::Channels | Sets::Fixed => {
                Self::Cells(Cells::new(geometry, context))
            }
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Cells(_) => "Cells",
            Self::Positions(_) => "TeamPerSet",
        }
    }

    /// Of finding the moments.
    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        match self {
            Self::Cells(cells) => vec![cells.tallies_allocation(device)],
            Self::Positions(_) => Vec::new(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct MomentsPlan(Method);

impl Kernel for MomentsPlan {
    type Operator = Moments;

    fn plan(operator: &Moments, context: &Context) -> Self {
        Self(Method::new(&operator.geometry, context))
    }

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        self.0.allocations(device)
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        Input { input }: Input<Buffer>,
        moments: MeanAndVariance<Buffer>,
    ) {
        match &self.0 {
            Method::Cells(cells) => cells.moments(gpu, &input, &moments),
            Method::Positions(positions) => positions.moments(gpu, &input, &moments),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NormPlan(Method);

impl Kernel for NormPlan {
    type Operator = Norm;

    fn plan(operator: &Norm, context: &Context) -> Self {
        Self(Method::new(&operator.geometry, context))
    }

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn allocations(&self, _: &Device) -> Vec<Allocation> {
        Vec::new()
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        match &self.0 {
            Method::Cells(cells) => cells.by_given_moments(gpu, &inputs, &output),
            Method::Positions(positions) => positions.by_given_moments(gpu, &inputs, &output),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct OwnMomentsPlan(Method);

impl Kernel for OwnMomentsPlan {
    type Operator = NormByOwnMoments;

    fn plan(operator: &NormByOwnMoments, context: &Context) -> Self {
        Self(Method::new(&operator.norm.geometry, context))
    }

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        self.0.allocations(device)
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: OwnMomentsInputs<Buffer>,
        outputs: OutputAndMoments<Buffer>,
    ) {
        match &self.0 {
            Method::Cells(cells) => cells.by_own_moments(gpu, &inputs, &outputs),
            Method::Positions(positions) => positions.by_own_moments(gpu, &inputs, &outputs),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct NormGradPlan {
    method: Method,
    sums: GradientSums,
}

impl Kernel for NormGradPlan {
    type Operator = NormGrad;

    fn plan(operator: &NormGrad, context: &Context) -> Self {
        let method = Method::new(&operator.geometry, context);
        let sums = match &method {
            Method::Cells(cells) => cells.gradient_sums(context),
            Method::Positions(positions) => positions.gradient_sums(context),
        };
        Self { method, sums }
    }

    fn name(&self) -> &'static str {
        self.method.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![self.sums.allocation(device)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormGradInputs<Buffer>,
        grads: NormGrads<Buffer>,
    ) {
        let Self { method, sums } = self;
        let ledger = sums.compute(gpu, &inputs);
        let Some(input_grad) = &grads.input else {
            return sums.finish_alone(gpu, &ledger, &grads);
        };
        let second =
            SecondLaunch { sums, ledger: &ledger, inputs: &inputs, grads: &grads, input_grad };
        match method {
            Method::Cells(cells) => cells.backward(gpu, second),
            Method::Positions(positions) => positions.backward(gpu, second),
        }
    }
}
