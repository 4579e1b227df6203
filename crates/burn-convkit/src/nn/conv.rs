//! The convolution layers, which differ only in their number of axes.

use burn::module::Param;
use burn::nn::Initializer;
use burn::nn::conv::{Conv2dRecord, Conv3dRecord};
use burn::prelude::*;

use super::{PaddingConfig2d, PaddingConfig3d, default_initializer};
use crate::operands::or_panic;
use crate::ops::{self, ConvOptions};
use crate::{Algorithm, ConvkitBackend, ShapeError};

macro_rules! conv_layer {
    (
        $(#[$doc:meta])*
        $layer:ident, $config:ident, $record:ident, $padding:ident, $function:ident, axes: $axes:literal, rank: $rank:literal
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`].")]
            $config {
                /// Input and output channels.
                channels: [usize; 2],
                /// Taps along each axis.
                kernel_size: [usize; $axes],
            } options {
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

        weighted_module!($layer as $record { stride, kernel_size, dilation, groups, padding; algorithm });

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
                let options = ConvOptions::new().with_stride(stride).with_dilation(dilation).with_groups(groups);
                let request = options.with_algorithm(algorithm).request();
                let shape = or_panic(request.weight_shape(channels, &kernel_size));
                let taps: usize = kernel_size.iter().product();
                let [fan_in, fan_out] = channels.map(|channels| Some(channels / groups * taps));
                let weight = self.initializer.init_with(shape, fan_in, fan_out, device);
                let bias = self.bias.then(|| self.initializer.init_with([channels[1]], fan_in, fan_out, device));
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
                let options = ConvOptions::new().with_stride(self.stride).with_dilation(self.dilation);
                let options = options.with_groups(self.groups).with_algorithm(self.algorithm);
                options.with_padding(self.padding.clone())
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

            #[doc = concat!("Applies [`ops::", stringify!($function), "`], which gives the shapes and the panics.")]
            #[track_caller]
            pub fn forward<const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, D> {
                ops::$function(input, self.weight.val(), self.bias.as_ref().map(Param::val), self.options())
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
    Conv2d, Conv2dConfig, Conv2dRecord, PaddingConfig2d, conv2d, axes: 2, rank: 4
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
    Conv3d, Conv3dConfig, Conv3dRecord, PaddingConfig3d, conv3d, axes: 3, rank: 5
}
