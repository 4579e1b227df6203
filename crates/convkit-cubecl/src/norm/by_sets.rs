//! The choice between a norm's two kinds of kernel.

use convkit_geometry::norm::Sets;
use convkit_geometry::operator::Operator;
use cubecl::prelude::Runtime;

use super::positions::ByPosition;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;

/// The plan `C` by cells, unless the sets are positions.
#[derive(Clone, Debug)]
pub(crate) enum BySets<C: Kernel> {
    Cells(C),
    Positions(C::Operator),
}

impl<C: Kernel<Operator: ByPosition>> Kernel for BySets<C> {
    type Operator = C::Operator;

    fn plan(operator: &C::Operator, context: &Context) -> Self {
        match operator.geometry().sets() {
            Sets::Positions => Self::Positions(operator.clone()),
            Sets::Groups(_) | Sets::Channels | Sets::Fixed => {
                Self::Cells(C::plan(operator, context))
            }
        }
    }

    fn name(&self) -> &'static str {
        match self {
            Self::Cells(plan) => plan.name(),
            Self::Positions(_) => "UnitPerPosition",
        }
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        match self {
            Self::Cells(plan) => plan.allocations(device),
            Self::Positions(_) => Vec::new(),
        }
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: <C::Operator as Operator>::Inputs<Buffer, Buffer>,
        outputs: <C::Operator as Operator>::Outputs<Buffer, Buffer>,
    ) {
        match self {
            Self::Cells(plan) => plan.launch(gpu, inputs, outputs),
            Self::Positions(operator) => operator.launch(gpu, inputs, outputs),
        }
    }
}
