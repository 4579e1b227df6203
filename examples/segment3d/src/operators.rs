//! Whose operators compute the layers, so that the two can be timed on one network.

use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::module::{conv_transpose3d, conv3d};
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions};
use burn_convkit::ConvkitBackend;
use burn_convkit::nn::{Conv3d, ConvTranspose3d, GroupNorm};

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub enum Operators {
    #[default]
    Convkit,
    /// Those that Burn's own layers call.
    Burn,
}

impl Operators {
    pub fn conv<B: ConvkitBackend>(self, layer: &Conv3d<B>, x: Tensor<B, 5>) -> Tensor<B, 5> {
        let Self::Burn = self else { return layer.forward(x) };
        let options =
            ConvOptions::new(layer.stride, layer.kernel_size.map(|size| (size - 1) / 2), [1; 3], 1);
        conv3d(x, layer.weight.val(), layer.bias.as_ref().map(|bias| bias.val()), options)
    }

    pub fn up<B: ConvkitBackend>(
        self,
        layer: &ConvTranspose3d<B>,
        x: Tensor<B, 5>,
    ) -> Tensor<B, 5> {
        let Self::Burn = self else { return layer.forward(x) };
        let options = ConvTransposeOptions::new(layer.stride, [0; 3], [0; 3], [1; 3], 1);
        conv_transpose3d(x, layer.weight.val(), layer.bias.as_ref().map(|bias| bias.val()), options)
    }

    pub fn norm<B: ConvkitBackend>(self, layer: &GroupNorm<B>, x: Tensor<B, 5>) -> Tensor<B, 5> {
        let Self::Burn = self else { return layer.forward(x) };
        relu(burn::nn::GroupNorm::forward(layer, x))
    }
}
