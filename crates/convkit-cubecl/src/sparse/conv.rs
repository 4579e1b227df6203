//! The plan of a sparse convolution, and of its input's gradient: the same along the reversed map.

#![allow(unsafe_code)]

use convkit_geometry::operator::Output;
use convkit_geometry::sparse::{Map, SparseConv, SparseConvInputs, SparseGeometry};
use cubecl::prelude::Runtime;

use super::listed::ListedPlan;
use super::lists::map_allocation;
use super::masked::MaskedPlan;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;
use crate::split_k::add_up;
use crate::transpose::transposed;

const LISTED: &str = "GatherProduct";

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a call makes one, and never moves it far")]
enum Method {
    Masked(MaskedPlan),
    Listed(ListedPlan),
    /// The map has no pairs. An empty list could not be uploaded.
    BiasOnly,
}

#[derive(Clone, Debug)]
pub(crate) struct ConvPlan {
    /// From the rows that it reads to those that it writes.
    map: Map,
    method: Method,
    /// The last two lengths of the weight, if they are swapped before the kernel reads it.
    packing: Option<[usize; 2]>,
}

impl Kernel for ConvPlan {
    type Operator = SparseConv;

    fn plan(operator: &SparseConv, context: &Context) -> Self {
        let SparseGeometry { ref map, inputs, outputs } = operator.geometry;
        assert!(inputs > 0 && outputs > 0, "{operator} needs at least one channel on each side");
        let (map, channels) = match operator.transposed {
            true => (map.reversed(), [outputs, inputs]),
            false => (map.clone(), [inputs, outputs]),
        };
        let method = Method::new(&map, channels, context);
        // The masked kernel reads the summed channels as neighbours, and the listed one the others.
        let packs = match method {
            Method::Masked(_) => !operator.transposed,
            Method::Listed(_) => operator.transposed,
            Method::BiasOnly => false,
        };
        Self { map, method, packing: packs.then_some([inputs, outputs]) }
    }

    fn name(&self) -> &'static str {
        match &self.method {
            Method::Masked(plan) => plan.name(),
            Method::Listed(_) | Method::BiasOnly => LISTED,
        }
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let mut allocations = match &self.method {
            Method::Masked(plan) => plan.allocations(device),
            Method::Listed(_) => vec![map_allocation(&self.map)],
            Method::BiasOnly => Vec::new(),
        };
        if let Some([inputs, outputs]) = self.packing {
            let len = self.map.tap_count() * inputs * outputs;
            allocations.push(Allocation::packed_weight(len, device.element));
        }
        allocations
    }

    fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
        match self.method {
            Method::Masked(_) => MaskedPlan::upload_map(gpu, self.map.links()),
            Method::Listed(_) => ListedPlan::upload_map(gpu, self.map.links()),
            Method::BiasOnly => {}
        }
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        SparseConvInputs { input, weight, bias }: SparseConvInputs<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        let packed = self.packing.map(|lens| transposed(gpu, &weight, lens));
        let factors = [&input, packed.as_ref().unwrap_or(&weight)];
        let destination = Destination { bias: bias.as_ref(), ..Destination::plain(&output) };
        let links = self.map.links();
        // SAFETY: these are the planned links, and each buffer has the length of its spec.
        unsafe {
            match &self.method {
                Method::Masked(plan) => plan.launch(gpu, links, factors, destination),
                Method::Listed(plan) => plan.launch(gpu, links, factors, destination),
                Method::BiasOnly => add_up(gpu, &gpu.empty(0, gpu.accumulator), destination),
            }
        }
    }
}

impl Method {
    fn new(map: &Map, channels: [usize; 2], context: &Context) -> Self {
        if map.pair_count() == 0 {
            return Self::BiasOnly;
        }
        let may_mask = context.forced != Some(LISTED);
        match may_mask.then(|| MaskedPlan::new(map.links(), channels, context)).flatten() {
            Some(plan) => Self::Masked(plan),
            None => Self::Listed(ListedPlan::new(map.links(), channels)),
        }
    }
}
