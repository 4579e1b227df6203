//! The list of every operator's plan.

use convkit_geometry::Op;
use convkit_geometry::operator::{Operands, Slots};
use cubecl::prelude::Runtime;

use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;
use crate::{
    activation_alone, cat, channel_sum, columns, conv, glu, norm, pool, resample, row, sparse,
};

/// Declares [`AnyKernel`], whose methods forward to the [`Kernel`] that it holds.
macro_rules! kernels {
    ($($operator:ident => $plan:ty,)+) => {
        #[derive(Clone, Debug)]
        #[allow(clippy::large_enum_variant, reason = "a call makes one, and never moves it far")]
        pub(crate) enum AnyKernel {
            $($operator($plan),)+
        }

        impl AnyKernel {
            pub(crate) fn plan(op: &Op, context: &Context) -> Self {
                match op {
                    $(Op::$operator(operator) => Self::$operator(Kernel::plan(operator, context)),)+
                }
            }

            pub(crate) fn name(&self) -> &'static str {
                match self {
                    $(Self::$operator(plan) => plan.name(),)+
                }
            }

            pub(crate) fn allocations(&self, device: &Device) -> Vec<Allocation> {
                match self {
                    $(Self::$operator(plan) => plan.allocations(device),)+
                }
            }

            pub(crate) fn upload_maps<R: Runtime>(&self, gpu: &Gpu<R>) {
                match self {
                    $(Self::$operator(plan) => plan.upload_maps(gpu),)+
                }
            }

            pub(crate) fn launch<R: Runtime>(
                &self,
                gpu: &Gpu<R>,
                inputs: Operands<Buffer, Buffer>,
                outputs: Operands<Buffer, Buffer>,
            ) {
                match self {
                    $(Self::$operator(plan) => {
                        plan.launch(gpu, Slots::from_named(inputs), Slots::from_named(outputs))
                    })+
                }
            }
        }
    };
}

kernels! {
    Activate => activation_alone::ActivatePlan,
    ActivationGrad => activation_alone::ActivationGradPlan,
    Cat => cat::CatPlan,
    CatGrad => cat::CatGradPlan,
    ChannelSum => channel_sum::ChannelSumPlan,
    Conv => conv::ConvPlan,
    ConvWeightGrad => conv::WeightGradPlan,
    Fold => columns::FoldPlan,
    Glu => glu::GluPlan,
    GluGrad => glu::GluGradPlan,
    MaxPool => pool::MaxPlan,
    MaxPoolGrad => pool::MaxGradPlan,
    Moments => norm::MomentsPlan,
    Norm => norm::NormPlan,
    NormByOwnMoments => norm::OwnMomentsPlan,
    NormGrad => norm::NormGradPlan,
    Resample => resample::ResamplePlan,
    Row => row::RowPlan,
    RowGrad => row::RowGradPlan,
    SparseConv => sparse::ConvPlan,
    SparseMax => sparse::MaxPlan,
    SparseMaxGrad => sparse::MaxGradPlan,
    SparseSum => sparse::SumPlan,
    SparseWeightGrad => sparse::WeightGradPlan,
    Unfold => columns::UnfoldPlan,
}
