//! The average pooling layers.

use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use burn::prelude::*;

use super::config::config;
use super::image_layer::image_layer;
use super::padding::PaddingConfig3d;
use super::per_axis::PerAxis;
use crate::operands::or_panic;
use crate::resample::functions::avg_pool;
use crate::resample::options::AvgPoolOptions;
use crate::sliding::Padding;

/// Declares a layer and its config. `lengths` is the type of an option for each axis, and `stride`
/// is what Burn's config calls that option and its builder.
macro_rules! avg_pool_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        stride: $stride:ident => $with_stride:ident,
        padding: $padding:ident,
        lengths: $lengths:ty,
        axes: $axes:literal,
        rank: $rank:literal,
    ) => {
        config! {
            #[doc = concat!("Builds an [`", stringify!($layer), "`].")]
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
                /// Whether the padding's zeros count towards a mean. Default: yes.
                count_include_pad: bool = true => with_count_include_pad(bool),
                /// See [`AvgPoolOptions::with_ceil_mode`]. Default: no.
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
                /// Whether the padding's zeros count towards a mean.
                count_include_pad: bool,
                /// See [`AvgPoolOptions::with_ceil_mode`].
                ceil_mode: bool,
            }
            rank: $rank,
            forward: avg_pool,
            output_shape: AvgPoolOptions::output_shape,
        }

        impl $config {
            /// The layer.
            ///
            /// # Panics
            ///
            /// If a size is 0 or past its limit.
            #[track_caller]
            pub fn init(&self) -> $layer {
                let Self { kernel_size, $stride: stride, padding, count_include_pad, ceil_mode } = self.clone();
                let layer = $layer { kernel_size, stride, padding, count_include_pad, ceil_mode };
                or_panic(layer.options().request().check_windows());
                layer
            }
        }

        impl $layer {
            fn options(&self) -> AvgPoolOptions<$axes> {
                AvgPoolOptions::new(self.kernel_size.per_axis())
                    .with_stride(self.stride.per_axis())
                    .with_padding(self.padding.clone())
                    .with_count_include_pad(self.count_include_pad)
                    .with_ceil_mode(self.ceil_mode)
            }
        }
    };
}

avg_pool_layer! {
    /// Takes the mean of each window of a sequence, as [`avg_pool`] does.
    layer: AvgPool1d,
    config: AvgPool1dConfig,
    stride: stride => with_stride,
    padding: PaddingConfig1d,
    lengths: usize,
    axes: 1,
    rank: 3,
}

avg_pool_layer! {
    /// Takes the mean of each window of an image, as [`avg_pool`] does.
    layer: AvgPool2d,
    config: AvgPool2dConfig,
    stride: strides => with_strides,
    padding: PaddingConfig2d,
    lengths: [usize; 2],
    axes: 2,
    rank: 4,
}

avg_pool_layer! {
    /// Takes the mean of each window of a volume, as [`avg_pool`] does.
    layer: AvgPool3d,
    config: AvgPool3dConfig,
    stride: strides => with_strides,
    padding: PaddingConfig3d,
    lengths: [usize; 3],
    axes: 3,
    rank: 5,
}
