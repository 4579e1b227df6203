//! The row convolution layer.

use burn::module::Param;
use burn::nn::Initializer;
use burn::nn::conv::Conv1dRecord;
use burn::prelude::*;
use convkit_geometry::row::RowRequest;
use convkit_geometry::{Activation, ShapeError};

use super::config::config;
use super::parameters::{ParameterShapes, Parameters, default_initializer};
use super::weighted_module::weighted_module;
use crate::backend::ConvkitBackend;
use crate::operands::or_panic;
use crate::row::functions::row_conv;
use crate::row::options::{RowConvOptions, RowLayout, RowPadding};

config! {
    /// Builds a [`RowConv`].
    RowConvConfig,
    required {
        /// Channels of the input and of the output.
        channels: usize,
        /// Taps along time.
        kernel_size: usize,
    }
    optional {
        /// The step between neighbouring windows. Default: 1.
        stride: usize = 1 => with_stride(usize),
        /// The step between neighbouring taps. Default: 1.
        dilation: usize = 1 => with_dilation(usize),
        /// Zeros around each sequence. Default: none.
        padding: RowPadding = RowPadding::Valid => with_padding(impl Into<RowPadding>),
        /// The order of the axes. Default: `[batch, time, channels]`.
        layout: RowLayout = RowLayout::ChannelsLast => with_layout(RowLayout),
        /// What follows the bias. Default: nothing.
        activation: Activation = Activation::Identity => with_activation(Activation),
        /// Whether to learn a bias. Default: yes.
        bias: bool = true => with_bias(bool),
        /// How parameters start. Default: Kaiming uniform, as in Burn and PyTorch.
        initializer: Initializer = default_initializer() => with_initializer(Initializer),
    }
}

/// Filters each channel along time with its own kernel: a depthwise `Conv1d`, whose records and
/// weights it loads. [`RowConvState`](super::RowConvState) shows how it streams.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::Activation;
/// use burn_convkit::nn::{RowConvConfig, RowPadding};
///
/// let device = Default::default();
/// let config = RowConvConfig::new(16, 4).with_padding(RowPadding::Causal);
/// let conv = config.with_activation(Activation::Silu).init::<Flex>(&device);
/// let frames = Tensor::<Flex, 3>::ones([2, 50, 16], &device);
/// assert_eq!(conv.forward_with_lengths(frames, &[50, 31]).dims(), [2, 50, 16]);
/// ```
#[derive(Clone, Debug)]
pub struct RowConv<B: Backend> {
    /// `[channels, 1, kernel_size]`.
    pub weight: Param<Tensor<B, 3>>,
    /// `[channels]`.
    pub bias: Option<Param<Tensor<B, 1>>>,
    pub(super) options: RowConvOptions,
}

weighted_module! {
    layer: RowConv,
    settings: [options],
    record: Conv1dRecord,
    empty_entries: [stride, kernel_size, dilation, groups, padding],
    container: |_| "Struct:RowConv",
}

impl RowConvConfig {
    /// A layer with fresh parameters.
    ///
    /// # Panics
    ///
    /// If a size, the stride or the dilation is 0 or past its limit.
    #[track_caller]
    pub fn init<B: Backend>(&self, device: &B::Device) -> RowConv<B> {
        let Self { channels, kernel_size, .. } = *self;
        let options = RowConvOptions::new()
            .with_stride(self.stride)
            .with_dilation(self.dilation)
            .with_padding(self.padding)
            .with_layout(self.layout)
            .with_activation(self.activation);
        or_panic(options.request(kernel_size).check_weight(channels, kernel_size));
        let shapes = ParameterShapes {
            weight: vec![channels, 1, kernel_size],
            bias: self.bias.then_some(channels),
            fan_in: kernel_size,
            fan_out: kernel_size,
        };
        let Parameters { weight, bias } = shapes.init(&self.initializer, device);
        RowConv { weight, bias, options }
    }
}

impl<B: Backend> RowConv<B> {
    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; D], ShapeError> {
        self.options.output_shape(input, self.weight.lazy_shape().dims())
    }

    /// The number of output steps for an item of `len` steps. Pass it on as the item's length to
    /// the next layer.
    pub fn output_len(&self, len: usize) -> usize {
        self.request().output_len(self.kernel_size(), len)
    }

    pub(super) fn request(&self) -> RowRequest {
        self.options.request(self.kernel_size())
    }

    pub(super) fn channels(&self) -> usize {
        let [channels, _, _] = self.weight.lazy_shape().dims();
        channels
    }

    pub(super) fn kernel_size(&self) -> usize {
        let [_, _, kernel_size] = self.weight.lazy_shape().dims();
        kernel_size
    }
}

impl<B: ConvkitBackend> RowConv<B> {
    /// Filters `input` along time, as [`ops::row_conv`](crate::ops::row_conv) does.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, time, channels]` or `[batch, channels, time]`, as the [`RowLayout`] says,
    ///   or without `batch`
    /// - result: the same axes, with [`Self::output_len`] steps
    ///
    /// # Panics
    ///
    /// If the input does not fit the layer, differs from its parameters in type or device, or is too
    /// large for the device.
    #[track_caller]
    pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
        self.convolve(input, self.options.clone())
    }

    /// As [`Self::forward`], for a padded batch: see [`RowConvOptions::with_lengths`].
    #[track_caller]
    pub fn forward_with_lengths<const D: usize>(
        &self,
        input: Tensor<B, D>,
        lengths: &[usize],
    ) -> Tensor<B, D> {
        self.convolve(input, self.options.clone().with_lengths(lengths))
    }

    #[track_caller]
    pub(super) fn convolve<const D: usize>(
        &self,
        input: Tensor<B, D>,
        options: RowConvOptions,
    ) -> Tensor<B, D> {
        row_conv(input, self.weight.val(), self.bias.as_ref().map(Param::val), options)
    }
}
