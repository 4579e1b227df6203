//! The direct algorithm: from a halo, or as a plain product where the sums are too long for that.

#![allow(unsafe_code)]

use convkit_geometry::conv::{Conv, ConvGeometry, Pass};
use cubecl::prelude::Runtime;

use super::as_product;
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::halo::{HaloPlan, HaloWeightGrad};
use crate::product::ProductPlan;

const TILED: &str = "Tiled";

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a call makes one, and never moves it far")]
pub(super) enum DirectPlan {
    Halo(HaloPlan),
    HaloWeightGrad(HaloWeightGrad),
    Tiled(ProductPlan),
}

impl DirectPlan {
    pub(super) fn conv(conv: &Conv, context: &Context) -> Self {
        let halo = HaloPlan::new(conv, context).map(Self::Halo);
        Self::or_tiled(halo, &conv.geometry, conv.pass(), context)
    }

    pub(super) fn weight_grad(geometry: &ConvGeometry, context: &Context) -> Self {
        let halo = HaloWeightGrad::new(geometry, context).map(Self::HaloWeightGrad);
        Self::or_tiled(halo, geometry, Pass::WeightGrad, context)
    }

    fn or_tiled(
        halo: Option<Self>,
        geometry: &ConvGeometry,
        pass: Pass,
        context: &Context,
    ) -> Self {
        let halo = halo.filter(|_| context.forced != Some(TILED));
        halo.unwrap_or_else(|| Self::Tiled(as_product::plan(geometry, pass, context)))
    }

    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::Halo(plan) => plan.name(),
            Self::HaloWeightGrad(plan) => plan.name(),
            Self::Tiled(_) => TILED,
        }
    }

    pub(super) fn allocations(&self, device: &Device) -> Vec<Allocation> {
        match self {
            Self::Halo(plan) => plan.allocations(device),
            Self::HaloWeightGrad(plan) => plan.allocations(device),
            Self::Tiled(plan) => vec![plan.allocation(device)],
        }
    }

    /// The `matrix` is the weight, or for the weight's gradient the output's. The `image` is the other input.
    ///
    /// # Safety
    ///
    /// The buffers must have the lengths that the planned convolution gives them.
    pub(super) unsafe fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        matrix: &Buffer,
        image: &Buffer,
        destination: Destination,
    ) {
        // SAFETY: each kernel addresses only tensors of the planned convolution.
        unsafe {
            match self {
                Self::Halo(plan) => plan.launch(gpu, matrix, image, destination),
                Self::HaloWeightGrad(plan) => plan.launch(gpu, matrix, image, destination.output),
                Self::Tiled(plan) => plan.launch(gpu, matrix, image, destination),
            }
        }
    }
}
