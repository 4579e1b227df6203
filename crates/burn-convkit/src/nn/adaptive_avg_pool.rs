//! The adaptive average pooling layers.

use burn::prelude::*;
use convkit_geometry::ShapeError;
use convkit_geometry::resample::adaptive_average;

use super::config::config;
use super::image_layer::image_layer;
use super::per_axis::PerAxis;
use crate::resample::functions::adaptive_avg_pool;
use crate::resample::options::output_shape;

fn pooled_shape<const N: usize, const D: usize>(
    size: &[usize; N],
    input: [usize; D],
) -> Result<[usize; D], ShapeError> {
    adaptive_average(size, &input).map(output_shape)
}

/// Declares a layer and its config. `lengths` is the type of an option for each axis.
macro_rules! adaptive_avg_pool_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        lengths: $lengths:ty,
        axes: $axes:literal,
        rank: $rank:literal,
    ) => {
        config! {
            #[doc = concat!("Builds an [`", stringify!($layer), "`].")]
            $config,
            required {
                /// The spatial size of the result.
                output_size: $lengths,
            }
            optional {}
        }

        image_layer! {
            $(#[$doc])*
            $layer {
                /// The spatial size of the result.
                output_size: $lengths,
            }
            rank: $rank,
            forward: adaptive_avg_pool,
            output_shape: pooled_shape,
        }

        impl $config {
            /// The layer.
            pub fn init(&self) -> $layer {
                $layer { output_size: self.output_size }
            }
        }

        impl $layer {
            fn options(&self) -> [usize; $axes] {
                self.output_size.per_axis()
            }
        }
    };
}

adaptive_avg_pool_layer! {
    /// Averages a sequence to a given size, as [`adaptive_avg_pool`] does.
    layer: AdaptiveAvgPool1d,
    config: AdaptiveAvgPool1dConfig,
    lengths: usize,
    axes: 1,
    rank: 3,
}

adaptive_avg_pool_layer! {
    /// Averages an image to a given size, as [`adaptive_avg_pool`] does.
    layer: AdaptiveAvgPool2d,
    config: AdaptiveAvgPool2dConfig,
    lengths: [usize; 2],
    axes: 2,
    rank: 4,
}

adaptive_avg_pool_layer! {
    /// Averages a volume to a given size, as [`adaptive_avg_pool`] does.
    layer: AdaptiveAvgPool3d,
    config: AdaptiveAvgPool3dConfig,
    lengths: [usize; 3],
    axes: 3,
    rank: 5,
}
