//! A normalisation by given moments.

use convkit_geometry::norm::{Norm, NormInputs};
use convkit_geometry::operator::Output;
use cubecl::prelude::Runtime;

use super::cells::Cells;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;

#[derive(Clone, Debug)]
pub(crate) struct NormPlan {
    cells: Cells,
}

impl Kernel for NormPlan {
    type Operator = Norm;

    fn plan(operator: &Norm, _: &Context) -> Self {
        Self { cells: Cells::new(&operator.geometry) }
    }

    fn name(&self) -> &'static str {
        Cells::NAME
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        vec![self.cells.table_allocation(device)]
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: NormInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let table = self.cells.table(gpu, &inputs);
        self.cells.normalise(gpu, &inputs, &table, None, &output);
    }
}
