//! The max pooling layers.

use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use burn::prelude::*;

use super::config::config;
use super::image_layer::image_layer;
use super::padding::PaddingConfig3d;
use super::per_axis::PerAxis;
use crate::operands::or_panic;
use crate::pool::functions::max_pool;
use crate::pool::options::MaxPoolOptions;
use crate::sliding::Padding;

/// Declares a layer and its config. `lengths` is the type of an option for each axis, and `stride`
/// is what Burn's config calls that option and its builder.
macro_rules! max_pool_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        stride: $stride:ident => $with_stride:ident,
        padding: $padding:ident,
        lengths: $lengths:ty,
        ones: $ones:expr,
        axes: $axes:literal,
        rank: $rank:literal,
    ) => {
        config! {
            #[doc = concat!("Builds a [`", stringify!($layer), "`].")]
            $config,
            required {
                /// The size of a window.
                kernel_size: $lengths,
            }
            optional {
                /// The step between neighbouring windows. Default: the size of a window.
                $stride: $lengths = kernel_size => $with_stride($lengths),
                /// How far windows may stick out. Default: not at all.
                padding: $padding = $padding::Valid
                    => with_padding(impl Into<Padding<$axes>>) via Padding<$axes>,
                /// The step between neighbouring taps. Default: 1.
                dilation: $lengths = $ones => with_dilation($lengths),
                /// See [`MaxPoolOptions::with_ceil_mode`]. Default: no.
                ceil_mode: bool = false => with_ceil_mode(bool),
            }
        }

        image_layer! {
            $(#[$doc])*
            $layer {
                /// The size of a window.
                kernel_size: $lengths,
                /// The step between neighbouring windows.
                stride: $lengths,
                /// How far windows may stick out.
                padding: $padding,
                /// The step between neighbouring taps.
                dilation: $lengths,
                /// See [`MaxPoolOptions::with_ceil_mode`].
                ceil_mode: bool,
            }
            rank: $rank,
            forward: max_pool,
            output_shape: MaxPoolOptions::output_shape,
        }

        impl $config {
            /// The layer.
            ///
            /// # Panics
            ///
            /// If a size is 0 or past its limit.
            #[track_caller]
            pub fn init(&self) -> $layer {
                let Self { kernel_size, $stride: stride, padding, dilation, ceil_mode } = self.clone();
                let layer = $layer { kernel_size, stride, padding, dilation, ceil_mode };
                or_panic(layer.options().request().check_windows());
                layer
            }
        }

        impl $layer {
            fn options(&self) -> MaxPoolOptions<$axes> {
                MaxPoolOptions::new(self.kernel_size.per_axis())
                    .with_stride(self.stride.per_axis())
                    .with_padding(self.padding.clone())
                    .with_dilation(self.dilation.per_axis())
                    .with_ceil_mode(self.ceil_mode)
            }
        }
    };
}

max_pool_layer! {
    /// Takes the largest entry of each window of a sequence, as [`max_pool`] does.
    layer: MaxPool1d,
    config: MaxPool1dConfig,
    stride: stride => with_stride,
    padding: PaddingConfig1d,
    lengths: usize,
    ones: 1,
    axes: 1,
    rank: 3,
}

max_pool_layer! {
    /// Takes the largest entry of each window of an image, as [`max_pool`] does.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::MaxPool2dConfig;
    ///
    /// let pool = MaxPool2dConfig::new([3, 3]).with_strides([2, 2]).with_padding([1, 1]).init();
    /// let images = Tensor::<Flex, 4>::ones([2, 8, 112, 112], &Default::default());
    /// assert_eq!(pool.forward(images).dims(), [2, 8, 56, 56]);
    /// ```
    layer: MaxPool2d,
    config: MaxPool2dConfig,
    stride: strides => with_strides,
    padding: PaddingConfig2d,
    lengths: [usize; 2],
    ones: [1; 2],
    axes: 2,
    rank: 4,
}

max_pool_layer! {
    /// Takes the largest entry of each window of a volume, as [`max_pool`] does.
    layer: MaxPool3d,
    config: MaxPool3dConfig,
    stride: strides => with_strides,
    padding: PaddingConfig3d,
    lengths: [usize; 3],
    ones: [1; 3],
    axes: 3,
    rank: 5,
}
