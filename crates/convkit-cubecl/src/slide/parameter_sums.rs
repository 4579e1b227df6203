//! The gradients of a weight and a bias, whose long sums are split among cubes.

use cubecl::prelude::*;

use crate::allocation::Allocation;
use crate::context::Device;
use crate::epilogue::Destination;
use crate::gpu::{Buffer, Gpu};
use crate::split_k::{Reduction, SplitK};
use crate::tuning::Tuning;

/// Each split's part of the gradients.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct ParameterSums<O: Float> {
    /// `[splits, channels, taps]`.
    pub weight: Array<O>,
    /// `[splits, channels]`.
    pub bias: ComptimeOption<Array<O>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ParameterSplits {
    pub split_k: SplitK,
    /// Whether a single split also goes through partial sums, so that sizes pick no shader. Only a
    /// weight that is too large ever to be split does without.
    is_apart: bool,
}

impl ParameterSplits {
    pub(crate) fn new(reduction: Reduction, tuning: &Tuning) -> Self {
        let is_apart = reduction.results <= tuning.split_k_sums;
        Self { split_k: SplitK::new(reduction, tuning), is_apart }
    }

    pub(crate) fn allocation(self, device: &Device) -> Allocation {
        match self.is_apart {
            true => self.split_k.allocation_apart(device),
            false => self.split_k.allocation(device),
        }
    }

    /// Has `launch` write the [`ParameterSums`], of the type that it is given, and adds them up.
    pub(crate) fn sum<O: Float, R: Runtime>(
        self,
        gpu: &Gpu<R>,
        weight_grad: &Buffer,
        bias_grad: Option<&Buffer>,
        launch: impl FnOnce(ParameterSumsLaunch<O, R>, StorageType),
    ) {
        let begin = |output| match self.is_apart {
            true => self.split_k.begin_apart(gpu, Destination::plain(output)),
            false => self.split_k.begin(gpu, Destination::plain(output)),
        };
        let (weight, bias) = (begin(weight_grad), bias_grad.map(begin));
        let bias_arg = bias.as_ref().map(|sums| sums.buffer().arg());
        launch(
            ParameterSumsLaunch::new(weight.buffer().arg(), bias_arg.into()),
            weight.buffer().element(),
        );
        weight.add_up(gpu);
        bias.into_iter().for_each(|sums| sums.add_up(gpu));
    }
}
