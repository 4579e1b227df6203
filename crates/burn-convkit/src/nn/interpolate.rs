//! The resizing layers.

use burn::prelude::*;
use convkit_geometry::resample::InterpolateMode;

use super::config::config;
use super::image_layer::image_layer;
use super::per_axis::PerAxis;
use crate::resample::functions::resize;
use crate::resample::options::ResizeOptions;

/// The options of a layer with a size or a scale.
#[track_caller]
fn target<const N: usize>(size: Option<[usize; N]>, scale: Option<[f32; N]>) -> ResizeOptions<N> {
    match (size, scale) {
        (Some(size), None) => ResizeOptions::to_size(size),
        (None, Some(scale)) => ResizeOptions::by_rounded_scale(scale.map(f64::from)),
        _ => panic!(
            "resize: the output size is {size:?} and the scale factor is {scale:?}; set exactly one of them"
        ),
    }
}

/// Declares a layer and its config. `lengths` and `scales` are the types of an option for each axis.
macro_rules! interpolate_layer {
    (
        $(#[$doc:meta])*
        layer: $layer:ident,
        config: $config:ident,
        lengths: $lengths:ty,
        scales: $scales:ty,
        axes: $axes:literal,
        rank: $rank:literal,
    ) => {
        config! {
            #[doc = concat!("Builds an [`", stringify!($layer), "`]. Set either the size or the scale.")]
            $config,
            required {}
            optional {
                /// The spatial size of the result.
                output_size: Option<$lengths> = None => with_output_size(Option<$lengths>),
                /// The result is this many times as long as the input, rounded down.
                scale_factor: Option<$scales> = None => with_scale_factor(Option<$scales>),
                /// How values are found. Default: the nearest entry.
                mode: InterpolateMode = InterpolateMode::Nearest => with_mode(InterpolateMode),
                /// See [`ResizeOptions::with_align_corners`]. Default: yes, as in Burn but not in PyTorch.
                align_corners: bool = true => with_align_corners(bool),
            }
        }

        image_layer! {
            $(#[$doc])*
            $layer {
                /// How values are found.
                mode: InterpolateMode,
                /// The spatial size of the result.
                output_size: Option<$lengths>,
                /// The result is this many times as long as the input, rounded down.
                scale_factor: Option<$scales>,
                /// See [`ResizeOptions::with_align_corners`].
                align_corners: bool,
            }
            rank: $rank,
            forward: resize,
            output_shape: ResizeOptions::output_shape,
        }

        impl $config {
            /// The layer.
            ///
            /// # Panics
            ///
            /// Unless exactly one of the size and the scale is set.
            #[track_caller]
            pub fn init(&self) -> $layer {
                let Self { output_size, scale_factor, mode, align_corners } = *self;
                let layer = $layer { mode, output_size, scale_factor, align_corners };
                layer.options();
                layer
            }
        }

        impl $layer {
            #[track_caller]
            fn options(&self) -> ResizeOptions<$axes> {
                target(self.output_size.map(PerAxis::per_axis), self.scale_factor.map(PerAxis::per_axis))
                    .with_mode(self.mode)
                    .with_align_corners(self.align_corners)
            }
        }
    };
}

interpolate_layer! {
    /// Resizes a sequence, as [`resize`] does. As in Burn, a scale only decides the size.
    layer: Interpolate1d,
    config: Interpolate1dConfig,
    lengths: usize,
    scales: f32,
    axes: 1,
    rank: 3,
}

interpolate_layer! {
    /// Resizes an image, as [`resize`] does. As in Burn, a scale only decides the size.
    layer: Interpolate2d,
    config: Interpolate2dConfig,
    lengths: [usize; 2],
    scales: [f32; 2],
    axes: 2,
    rank: 4,
}

interpolate_layer! {
    /// Resizes a volume, as [`resize`] does. As in Burn, a scale only decides the size.
    ///
    /// ```
    /// use burn::{backend::Flex, prelude::*};
    /// use burn_convkit::nn::{Interpolate3dConfig, InterpolateMode};
    ///
    /// let config = Interpolate3dConfig::new().with_scale_factor(Some([2.0; 3]));
    /// let up = config.with_mode(InterpolateMode::Linear).with_align_corners(false).init();
    /// let features = Tensor::<Flex, 5>::ones([1, 8, 3, 4, 5], &Default::default());
    /// assert_eq!(up.forward(features).dims(), [1, 8, 6, 8, 10]);
    /// ```
    layer: Interpolate3d,
    config: Interpolate3dConfig,
    lengths: [usize; 3],
    scales: [f32; 3],
    axes: 3,
    rank: 5,
}
