//! `relu(norm(conv(x)) + residual)` and the pool, on burn-convkit's layers and on Burn's.

use burn::module::ModuleDisplay;
use burn::nn::{self as burns, PaddingConfig2d};
use burn::prelude::*;
use burn::tensor::activation::relu;
use burn::tensor::module::max_pool2d;
use burn_convkit::ops::{MaxPoolOptions, Then, max_pool};
use burn_convkit::{Activation, ConvkitBackend, nn as ours};

/// A convolution and its batch norm.
pub trait Unit<B: Backend>: Module<B> + ModuleDisplay {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self;

    /// `norm(conv(x))`.
    fn linear(&self, x: Tensor<B, 4>) -> Tensor<B, 4>;

    /// `relu(norm(conv(x)) + residual)`.
    fn rectified(&self, x: Tensor<B, 4>, residual: Option<Tensor<B, 4>>) -> Tensor<B, 4>;

    /// The pool that follows the stem.
    fn pool(x: Tensor<B, 4>) -> Tensor<B, 4>;
}

fn half_of(kernel: usize) -> PaddingConfig2d {
    PaddingConfig2d::Explicit(kernel / 2, kernel / 2, kernel / 2, kernel / 2)
}

/// Each call is one kernel, and the convolution keeps its packed weights between calls.
#[derive(Module, Debug)]
pub struct Fused<B: Backend> {
    conv: ours::Conv2d<B>,
    norm: ours::BatchNorm<B>,
}

impl<B: ConvkitBackend> Unit<B> for Fused<B> {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self {
        let conv = ours::Conv2dConfig::new(channels, [kernel; 2]).with_stride([stride; 2]);
        Self {
            conv: conv.with_padding(half_of(kernel)).with_bias(false).init(device),
            norm: ours::BatchNormConfig::new(channels[1]).init(device),
        }
    }

    fn linear(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        self.conv.forward_fused(x, Then::norm(&self.norm))
    }

    fn rectified(&self, x: Tensor<B, 4>, residual: Option<Tensor<B, 4>>) -> Tensor<B, 4> {
        let then = residual.into_iter().fold(Then::norm(&self.norm), Then::add);
        self.conv.forward_fused(x, then.activate(Activation::Relu))
    }

    fn pool(x: Tensor<B, 4>) -> Tensor<B, 4> {
        max_pool(x, MaxPoolOptions::new([3; 2]).with_stride([2; 2]).with_padding([1; 2]))
    }
}

#[derive(Module, Debug)]
pub struct Plain<B: Backend> {
    conv: burns::conv::Conv2d<B>,
    norm: burns::BatchNorm<B>,
}

impl<B: Backend> Unit<B> for Plain<B> {
    fn new(channels: [usize; 2], kernel: usize, stride: usize, device: &B::Device) -> Self {
        let conv = burns::conv::Conv2dConfig::new(channels, [kernel; 2]).with_stride([stride; 2]);
        Self {
            conv: conv.with_padding(half_of(kernel)).with_bias(false).init(device),
            norm: burns::BatchNormConfig::new(channels[1]).init(device),
        }
    }

    fn linear(&self, x: Tensor<B, 4>) -> Tensor<B, 4> {
        self.norm.forward(self.conv.forward(x))
    }

    fn rectified(&self, x: Tensor<B, 4>, residual: Option<Tensor<B, 4>>) -> Tensor<B, 4> {
        relu(residual.into_iter().fold(self.linear(x), Tensor::add))
    }

    fn pool(x: Tensor<B, 4>) -> Tensor<B, 4> {
        max_pool2d(x, [3; 2], [2; 2], [1; 2], [1; 2], false)
    }
}
