//! The network, and its use on a whole image.

use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{FoldOptions, UnfoldOptions, fold, unfold};

/// Pixels along each side of a patch.
pub const PATCH: usize = 6;
const HIDDEN: usize = 128;
/// Patches that are held at once.
const STRIP_PATCHES: usize = 1 << 15;

#[derive(Module, Debug)]
pub struct Denoiser<B: Backend> {
    expand: Linear<B>,
    detail: Linear<B>,
}

/// `[batch, patches, channels * PATCH * PATCH]`.
pub fn patches<B: ConvkitBackend>(image: Tensor<B, 4>, stride: usize) -> Tensor<B, 3> {
    unfold(image, UnfoldOptions::new([PATCH; 2]).with_stride([stride; 2])).swap_dims(1, 2)
}

impl<B: ConvkitBackend> Denoiser<B> {
    pub fn new(channels: usize, device: &B::Device) -> Self {
        let values = channels * PATCH * PATCH;
        Self {
            expand: LinearConfig::new(values, HIDDEN).init(device),
            detail: LinearConfig::new(HIDDEN, values).init(device),
        }
    }

    /// Each patch's mean, plus the detail that the network finds.
    pub fn forward(&self, patches: Tensor<B, 3>) -> Tensor<B, 3> {
        let mean = patches.clone().mean_dim(2);
        self.detail.forward(relu(self.expand.forward(patches - mean.clone()))) + mean
    }

    /// Gives each pixel the average of the patches that hold it, a strip of rows at a time.
    pub fn restore(&self, image: Tensor<B, 4>) -> Tensor<B, 4> {
        let [_, _, height, width] = image.dims();
        let rows = (STRIP_PATCHES / width).max(4 * PATCH);
        let strips = (0..height).step_by(rows).map(|top| {
            let first = top.saturating_sub(PATCH - 1);
            let end = height.min(top + rows + PATCH - 1);
            let columns = self
                .forward(patches(image.clone().narrow(2, first, end - first), 1))
                .swap_dims(1, 2);
            let strip: Tensor<B, 4> = fold(
                columns,
                FoldOptions::new([end - first, width], [PATCH; 2]).with_average(true),
            );
            strip.narrow(2, top - first, rows.min(height - top))
        });
        Tensor::cat(strips.collect(), 2)
    }
}
