//! The plans of a convolution and of its weight's gradient. The geometry names the algorithm.

#![allow(unsafe_code)]

use convkit_geometry::conv::{Conv, ConvInputs, ConvOutputs, ConvWeightGrad};
use convkit_geometry::operator::{InputAndGrad, Output};
use convkit_geometry::plan::Choices;
use cubecl::prelude::Runtime;

use super::direct::DirectPlan;
use super::winograd;
use crate::affine::{AFFINE_LEN, affine_table};
use crate::allocation::Allocation;
use crate::context::{Context, Device};
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::kernel::Kernel;
use crate::slide::{self, Depthwise, DepthwiseWeightGrad};

/// What a GPU picks from shapes alone.
///
/// That is the direct algorithm: Winograd's takes four launches, and has not been shown to repay them.
pub const CHOICES: Choices = Choices::DIRECT;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "a call makes one, and never moves it far")]
enum Algorithm<S, W> {
    Slide(S),
    Direct(DirectPlan),
    Winograd(W),
}

impl<S, W> Algorithm<S, W> {
    fn name(&self) -> &'static str {
        match self {
            Self::Slide(_) => slide::NAME,
            Self::Direct(direct) => direct.name(),
            Self::Winograd(_) => "Winograd",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ConvPlan {
    conv: Conv,
    algorithm: Algorithm<Depthwise, winograd::Correlation>,
}

impl Kernel for ConvPlan {
    type Operator = Conv;

    fn plan(conv: &Conv, context: &Context) -> Self {
        let geometry = &conv.geometry;
        let pass = conv.pass();
        let algorithm = match geometry.winograd() {
            None => match Depthwise::new(geometry, pass, context) {
                Some(depthwise) => Algorithm::Slide(depthwise),
                None => Algorithm::Direct(DirectPlan::conv(conv, context)),
            },
            Some(tiles) => {
                Algorithm::Winograd(winograd::Correlation::new(geometry, tiles, pass, context))
            }
        };
        Self { conv: *conv, algorithm }
    }

    fn name(&self) -> &'static str {
        self.algorithm.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        let mut allocations = match &self.algorithm {
            Algorithm::Slide(_) => Vec::new(),
            Algorithm::Direct(direct) => direct.allocations(device),
            Algorithm::Winograd(winograd) => winograd.allocations(device),
        };
        if let Some(norm) = self.conv.norm() {
            let table =
                Allocation::packed_weight(AFFINE_LEN * norm.set_count(), device.accumulator());
            allocations.push(table);
        }
        allocations
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        inputs: ConvInputs<Buffer>,
        ConvOutputs { output, argument }: ConvOutputs<Buffer>,
    ) {
        let [_, _, positions] = self.conv.geometry.result_layout(self.conv.pass());
        let norm = inputs.norm().zip(self.conv.epilogue.norm);
        let norm = norm.map(|(operands, epsilon)| affine_table(gpu, operands, 1, epsilon));
        let ConvInputs { input, weight, bias, residual, .. } = inputs;
        let destination = Destination {
            output: &output,
            positions,
            bias: bias.as_ref(),
            norm: norm.as_ref(),
            residual: residual.as_ref(),
            argument: argument.as_ref(),
            activation: self.conv.epilogue.activation,
        };
        match &self.algorithm {
            Algorithm::Slide(depthwise) => depthwise.launch(gpu, &input, &weight, destination),
            // SAFETY: the plan addresses tensors of this geometry, whose lengths the buffers have.
            Algorithm::Direct(direct) => unsafe {
                direct.launch(gpu, &weight, &input, destination)
            },
            Algorithm::Winograd(winograd) => winograd.launch(gpu, &input, &weight, destination),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct WeightGradPlan {
    algorithm: Algorithm<DepthwiseWeightGrad, winograd::WeightGrad>,
}

impl Kernel for WeightGradPlan {
    type Operator = ConvWeightGrad;

    fn plan(ConvWeightGrad { geometry }: &ConvWeightGrad, context: &Context) -> Self {
        let algorithm = match geometry.winograd() {
            None => match DepthwiseWeightGrad::new(geometry, context) {
                Some(depthwise) => Algorithm::Slide(depthwise),
                None => Algorithm::Direct(DirectPlan::weight_grad(geometry, context)),
            },
            Some(tiles) => Algorithm::Winograd(winograd::WeightGrad::new(geometry, tiles, context)),
        };
        Self { algorithm }
    }

    fn name(&self) -> &'static str {
        self.algorithm.name()
    }

    fn allocations(&self, device: &Device) -> Vec<Allocation> {
        match &self.algorithm {
            Algorithm::Slide(depthwise) => vec![depthwise.allocation(device)],
            Algorithm::Direct(direct) => direct.allocations(device),
            Algorithm::Winograd(winograd) => winograd.allocations(device),
        }
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        InputAndGrad { input, grad }: InputAndGrad<Buffer>,
        Output { output }: Output<Buffer>,
    ) {
        match &self.algorithm {
            Algorithm::Slide(depthwise) => depthwise.launch(gpu, &input, &grad, &output),
            // SAFETY: the plan addresses tensors of this geometry, whose lengths the buffers have.
            Algorithm::Direct(direct) => unsafe {
                direct.launch(gpu, &grad, &input, Destination::plain(&output))
            },
            Algorithm::Winograd(winograd) => winograd.launch(gpu, &input, &grad, &output),
        }
    }
}
