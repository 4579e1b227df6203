//! What each operator's plan provides.

use convkit_geometry::operator::Operator;
use cubecl::prelude::Runtime;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};

/// How one operator is computed. Its outputs are not all zero, and its operands fit the device.
pub(crate) trait Kernel: Sized {
    type Operator: Operator;

    /// Where there is a choice, it takes the forced kernel if it can. The caller checks the name.
    fn plan(operator: &Self::Operator, context: &Context) -> Self;

    fn name(&self) -> &'static str;

    /// Every further buffer that [`Self::launch`] may hold at one time.
    fn allocations(&self, device: &Device) -> Vec<Allocation>;

    /// Puts on the device whatever [`Self::launch`] will read of a kernel map.
    fn upload_maps<R: Runtime>(&self, _gpu: &Gpu<R>) {}

    /// Writes every element of the outputs. Each buffer has the length and type of its spec.
    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: <Self::Operator as Operator>::Inputs<Buffer, Buffer>,
        outputs: <Self::Operator as Operator>::Outputs<Buffer, Buffer>,
    );
}
