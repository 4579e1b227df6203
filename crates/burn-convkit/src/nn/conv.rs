//! The convolution layers, which differ only in their number of axes.

use burn::module::Param;
use burn::nn::conv::{Conv1dRecord, Conv2dRecord, Conv3dRecord};
use burn::nn::{Initializer, PaddingConfig1d, PaddingConfig2d};
use burn::prelude::*;
use convkit_geometry::ShapeError;
use convkit_geometry::resample::PaddingMode;

use super::config::config;
use super::conv_parameters;
use super::padding::PaddingConfig3d;
use super::parameters::{Parameters, default_initializer};
use super::per_axis::PerAxis;
use super::weighted_module::weighted_module;
use crate::backend::{ConvkitBackend, Memo};
use crate::conv::algorithm::Algorithm;
use crate::conv::options::ConvOptions;
use crate::then::Then;

/// The options of a config or a layer, but for the padding, which the parameters do not depend on.
fn unpadded<const N: usize>(
    stride: impl PerAxis<usize, N>,
    dilation: impl PerAxis<usize, N>,
    groups: usize,
    algorithm: Algorithm,
) -> ConvOptions<N> {
    ConvOptions::new()
        .with_stride(stride.per_axis())
        .with_dilation(dilation.per_axis())
        .with_groups(groups)
        .with_algorithm(algorithm)
}

/// Declares a layer and its config.
///
/// - `channels` are the config's fields for those, and `channel_pair` gets both numbers from a config.
/// - `lengths` is the type of an option for each axis, and `ones` is that with every entry 1.
/// - `rank` is that of the weight, and `axis_names` is for the docs.
macro_rules! conv_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        record: $record:ident,
        padding: $padding:ident,
        channels: { $($(#[$channel_doc:meta])* $channel:ident: $channel_type:ty,)+ },
        channel_pair: $channel_pair:expr,
        lengths: $lengths:ty,
        ones: $ones:expr,
        axes: $axes:literal,
        rank: $rank:literal,
        axis_names: $axis_names:literal,
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`].")]
            $config,
            required {
                $($(#[$channel_doc])* $channel: $channel_type,)+
                /// Taps along each axis.
                kernel_size: $lengths,
            }
            optional {
                /// The step between neighbouring windows. Default: 1.
                stride: $lengths = $ones => with_stride($lengths),
                /// The step between neighbouring taps. Default: 1.
                dilation: $lengths = $ones => with_dilation($lengths),
                /// Independent groups of channels. Default: 1.
                groups: usize = 1 => with_groups(usize),
                /// How far the input is padded. Default: not at all.
                padding: $padding = $padding::Valid => with_padding(impl Into<$padding>),
                /// What the padding holds. Default: zeros.
                padding_mode: PaddingMode = PaddingMode::Zeros => with_padding_mode(PaddingMode),
                /// Whether to learn a bias. Default: yes.
                bias: bool = true => with_bias(bool),
                /// How parameters start. Default: Kaiming uniform, as in Burn and PyTorch.
                initializer: Initializer = default_initializer() => with_initializer(Initializer),
                /// How to compute it. Default: automatic.
                algorithm: Algorithm = Algorithm::Auto => with_algorithm(Algorithm),
            }
        }

        $(#[$doc])*
        #[derive(Clone, Debug)]
        #[non_exhaustive]
        pub struct $layer<B: Backend> {
            /// `[channels_out, channels_in / groups, kernel_size..]`.
            pub weight: Param<Tensor<B, $rank>>,
            /// `[channels_out]`.
            pub bias: Option<Param<Tensor<B, 1>>>,
            /// The step between neighbouring windows.
            pub stride: $lengths,
            /// Taps along each axis.
            pub kernel_size: $lengths,
            /// The step between neighbouring taps.
            pub dilation: $lengths,
            /// Independent groups of channels.
            pub groups: usize,
            /// How far the input is padded.
            pub padding: $padding,
            /// What the padding holds.
            pub padding_mode: PaddingMode,
            /// How to compute it.
            pub algorithm: Algorithm,
            pub(super) memo: Memo,
        }

        weighted_module! {
            layer: $layer,
            settings: [stride, kernel_size, dilation, groups, padding, padding_mode, algorithm],
            memo: memo,
            record: $record,
            empty_entries: [stride, kernel_size, dilation, groups, padding],
            container: |_| concat!("Struct:", stringify!($layer)),
        }

        impl $config {
            /// A layer with fresh parameters.
            ///
            /// # Panics
            ///
            /// If a size, stride or dilation is 0, the groups do not divide the channels, or a forced
            /// algorithm cannot do this layer.
            #[track_caller]
            pub fn init<B: Backend>(&self, device: &B::Device) -> $layer<B> {
                let Self { kernel_size, stride, dilation, groups, padding_mode, algorithm, .. } = *self;
                let channels = $channel_pair(self);
                let request = unpadded(stride, dilation, groups, algorithm).request();
                let shapes = conv_parameters::shapes(&request, channels, &kernel_size.per_axis(), self.bias);
                let Parameters { weight, bias } = shapes.init(&self.initializer, device);
                let padding = self.padding.clone();
                $layer {
                    weight,
                    bias,
                    stride,
                    kernel_size,
                    dilation,
                    groups,
                    padding,
                    padding_mode,
                    algorithm,
                    memo: Memo::default(),
                }
            }
        }

        impl<B: Backend> $layer<B> {
            /// The shape that `forward` gives for an input of this shape.
            ///
            /// # Errors
            ///
            /// With the message that `forward` would panic with.
            pub fn output_shape<const D: usize>(&self, input: [usize; D]) -> Result<[usize; D], ShapeError> {
                self.options().output_shape(input, self.weight.lazy_shape().dims::<$rank>())
            }

            pub(super) fn options(&self) -> ConvOptions<$axes> {
                unpadded(self.stride, self.dilation, self.groups, self.algorithm)
                    .with_padding(self.padding.clone())
                    .with_padding_mode(self.padding_mode)
            }
        }

        impl<B: ConvkitBackend> $layer<B> {
            /// The algorithm that `forward` runs for an input of this shape; never `Auto`.
            ///
            /// # Errors
            ///
            /// With the message that `forward` would panic with.
            pub fn algorithm_for(&self, input: &[usize]) -> Result<Algorithm, ShapeError> {
                let weight = self.weight.lazy_shape();
                // On Burn 0.22: let device = self.weight.lazy_device();
                self.options().algorithm_for::<B>(input, &weight)
            }

            conv_parameters::forward_methods! {
                /// Convolves `input`, and adds the bias.
                $axis_names
            }
        }
    };
}

conv_layer! {
    /// A 1D convolution. It can also take its input in chunks: see [`Conv1dState`](super::Conv1dState).
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::{Conv1dConfig, PaddingConfig1d, PaddingMode};
    ///
    /// let device = Default::default();
    /// let config = Conv1dConfig::new(80, 32, 7).with_padding(PaddingConfig1d::Same);
    /// let conv = config.with_padding_mode(PaddingMode::Reflect).init::<Flex>(&device);
    /// let spectrograms = Tensor::<Flex, 3>::ones([2, 80, 100], &device);
    /// assert_eq!(conv.forward(spectrograms).dims(), [2, 32, 100]);
    /// ```
    layer: Conv1d,
    config: Conv1dConfig,
    record: Conv1dRecord,
    padding: PaddingConfig1d,
    channels: {
        /// Channels of the input.
        channels_in: usize,
        /// Channels of the output.
        channels_out: usize,
    },
    channel_pair: |config: &Conv1dConfig| [config.channels_in, config.channels_out],
    lengths: usize,
    ones: 1,
    axes: 1,
    rank: 3,
    axis_names: "length",
}

conv_layer! {
    /// A 2D convolution.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::{Algorithm, nn::Conv2dConfig};
    ///
    /// let device = Default::default();
    /// let conv = Conv2dConfig::new([64, 64], [3, 3]).init::<Flex>(&device);
    /// let images = Tensor::<Flex, 4>::ones([2, 64, 34, 34], &device);
    /// assert_eq!(conv.algorithm_for(&images.dims()), Ok(Algorithm::WinogradF4));
    /// assert_eq!(conv.forward(images).dims(), [2, 64, 32, 32]);
    /// ```
    layer: Conv2d,
    config: Conv2dConfig,
    record: Conv2dRecord,
    padding: PaddingConfig2d,
    channels: {
        /// Input and output channels.
        channels: [usize; 2],
    },
    channel_pair: |config: &Conv2dConfig| config.channels,
    lengths: [usize; 2],
    ones: [1; 2],
    axes: 2,
    rank: 4,
    axis_names: "height, width",
}

conv_layer! {
    /// A 3D convolution.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::{Conv3dConfig, PaddingConfig3d};
    ///
    /// let device = Default::default();
    /// let conv = Conv3dConfig::new([2, 8], [3; 3]).with_padding(PaddingConfig3d::Same).init::<Flex>(&device);
    /// let scans = Tensor::<Flex, 5>::ones([4, 2, 5, 6, 7], &device);
    /// assert_eq!(conv.forward(scans).dims(), [4, 8, 5, 6, 7]);
    /// ```
    layer: Conv3d,
    config: Conv3dConfig,
    record: Conv3dRecord,
    padding: PaddingConfig3d,
    channels: {
        /// Input and output channels.
        channels: [usize; 2],
    },
    channel_pair: |config: &Conv3dConfig| config.channels,
    lengths: [usize; 3],
    ones: [1; 3],
    axes: 3,
    rank: 5,
    axis_names: "depth, height, width",
}
