//! The convolution layers, which differ only in their number of axes.

use burn::module::Param;
use burn::nn::conv::{Conv2dRecord, Conv3dRecord};
use burn::nn::{Initializer, PaddingConfig2d};
use burn::prelude::*;
use convkit_geometry::ShapeError;

use super::config::config;
use super::conv_parameters;
use super::padding::PaddingConfig3d;
use super::parameters::{Parameters, default_initializer};
use super::weighted_module::weighted_module;
use crate::backend::ConvkitBackend;
use crate::conv::algorithm::Algorithm;
use crate::conv::options::ConvOptions;
use crate::conv::then::Then;

/// The options of a config or a layer, but for the padding, which the parameters do not depend on.
fn unpadded<const N: usize>(
    stride: [usize; N],
    dilation: [usize; N],
    groups: usize,
    algorithm: Algorithm,
) -> ConvOptions<N> {
    ConvOptions::new()
        .with_stride(stride)
        .with_dilation(dilation)
        .with_groups(groups)
        .with_algorithm(algorithm)
}

/// Declares a layer and its config. `rank` is that of the weight, and `axis_names` is for the docs.
macro_rules! conv_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        record: $record:ident,
        padding: $padding:ident,
        axes: $axes:literal,
        rank: $rank:literal,
        axis_names: $axis_names:literal,
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`].")]
            $config,
            required {
                /// Input and output channels.
                channels: [usize; 2],
                /// Taps along each axis.
                kernel_size: [usize; $axes],
            }
            optional {
                /// The step between neighbouring windows. Default: 1.
                stride: [usize; $axes] = [1; $axes] => with_stride([usize; $axes]),
                /// The step between neighbouring taps. Default: 1.
                dilation: [usize; $axes] = [1; $axes] => with_dilation([usize; $axes]),
                /// Independent groups of channels. Default: 1.
                groups: usize = 1 => with_groups(usize),
                /// Zeros around the input. Default: none.
                padding: $padding = $padding::Valid => with_padding(impl Into<$padding>),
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
            pub stride: [usize; $axes],
            /// Taps along each axis.
            pub kernel_size: [usize; $axes],
            /// The step between neighbouring taps.
            pub dilation: [usize; $axes],
            /// Independent groups of channels.
            pub groups: usize,
            /// Zeros around the input.
            pub padding: $padding,
            /// How to compute it.
            pub algorithm: Algorithm,
        }

        weighted_module! {
            layer: $layer,
            settings: [stride, kernel_size, dilation, groups, padding, algorithm],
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
                let Self { channels, kernel_size, stride, dilation, groups, algorithm, .. } = *self;
                let request = unpadded(stride, dilation, groups, algorithm).request();
                let shapes = conv_parameters::shapes(&request, channels, &kernel_size, self.bias);
                let Parameters { weight, bias } = shapes.init(&self.initializer, device);
                let padding = self.padding.clone();
                $layer { weight, bias, stride, kernel_size, dilation, groups, padding, algorithm }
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

            fn options(&self) -> ConvOptions<$axes> {
                unpadded(self.stride, self.dilation, self.groups, self.algorithm)
                    .with_padding(self.padding.clone())
            }
        }

        impl<B: ConvkitBackend> $layer<B> {
            /// The algorithm that `forward` runs for an input of this shape; never `Auto`.
            ///
            /// # Errors
            ///
            /// With the message that `forward` would panic with.
            pub fn algorithm_for(&self, input: &[usize]) -> Result<Algorithm, ShapeError> {
                self.options().algorithm_for::<B>(input, &self.weight.lazy_shape())
            }

            /// Convolves `input`, and adds the bias.
            ///
            /// # Shapes
            ///
            #[doc = concat!("- `input`: `[batch, channels_in, ", $axis_names, "]`, or without `batch`")]
            /// - result: the same axes, with `channels_out` and the lengths of [`Self::output_shape`]
            ///
            /// # Panics
            ///
            /// If the input does not fit the layer, differs from its parameters in type or device, or
            /// is too large for the device.
            #[track_caller]
            pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
                self.forward_fused(input, Then::new())
            }

            /// `activation(self.forward(input) + residual)`, as one operator. [`Then`] has an example.
            ///
            /// # Panics
            ///
            /// As [`Self::forward`], or if the residual has another shape, type or device than the result.
            #[track_caller]
            pub fn forward_fused<const D: usize>(
                &self,
                input: Tensor<B, D>,
                then: Then<B, D>,
            ) -> Tensor<B, D> {
                let request = self.options().request();
                conv_parameters::forward(&request, &self.weight, self.bias.as_ref(), input, then)
            }
        }
    };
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
    axes: 3,
    rank: 5,
    axis_names: "depth, height, width",
}
