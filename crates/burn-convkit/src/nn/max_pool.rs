//! The max pooling layers.

use std::fmt::Debug;

use burn::module::{Content, DisplaySettings, ModuleDisplay};
use burn::nn::{PaddingConfig1d, PaddingConfig2d};
use burn::prelude::*;
use convkit_geometry::ShapeError;

use super::config::config;
use super::display::{describe, on_one_line};
use super::padding::PaddingConfig3d;
use crate::backend::ConvkitBackend;
use crate::operands::or_panic;
use crate::pool::functions::max_pool;
use crate::pool::options::MaxPoolOptions;
use crate::sliding::Padding;

config! {
    /// Builds a [`MaxPool1d`].
    MaxPool1dConfig,
    required {
        /// The size of a window.
        kernel_size: usize,
    }
    optional {
        /// The step between neighbouring windows. Default: the size of a window.
        stride: usize = kernel_size => with_stride(usize),
        /// How far windows may stick out. Default: not at all.
        padding: PaddingConfig1d = PaddingConfig1d::Valid
            => with_padding(impl Into<Padding<1>>) via Padding<1>,
        /// The step between neighbouring taps. Default: 1.
        dilation: usize = 1 => with_dilation(usize),
        /// See [`MaxPoolOptions::with_ceil_mode`]. Default: no.
        ceil_mode: bool = false => with_ceil_mode(bool),
    }
}

/// Takes the largest entry of each window of a sequence, as [`max_pool`] does.
#[derive(Module, Clone, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct MaxPool1d {
    /// The step between neighbouring windows.
    pub stride: usize,
    /// The size of a window.
    pub kernel_size: usize,
    /// How far windows may stick out.
    pub padding: PaddingConfig1d,
    /// The step between neighbouring taps.
    pub dilation: usize,
    /// See [`MaxPoolOptions::with_ceil_mode`].
    pub ceil_mode: bool,
}

impl MaxPool1dConfig {
    /// The layer.
    ///
    /// # Panics
    ///
    /// If a size is 0 or past its limit.
    #[track_caller]
    pub fn init(&self) -> MaxPool1d {
        let Self { kernel_size, stride, padding, dilation, ceil_mode } = self.clone();
        let layer = MaxPool1d { stride, kernel_size, padding, dilation, ceil_mode };
        or_panic(layer.options().request().check_windows());
        layer
    }
}

impl MaxPool1d {
    /// Pools `input`.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels, length]`
    /// - result: `[batch, channels, length_out]`
    ///
    /// # Panics
    ///
    /// If no window fits the input, or a tensor is too large for the device.
    #[track_caller]
    pub fn forward<B: ConvkitBackend>(&self, input: Tensor<B, 3>) -> Tensor<B, 3> {
        max_pool(input, self.options())
    }

    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape(&self, input: [usize; 3]) -> Result<[usize; 3], ShapeError> {
        self.options().output_shape(input)
    }

    fn options(&self) -> MaxPoolOptions<1> {
        MaxPoolOptions::new([self.kernel_size])
            .with_stride([self.stride])
            .with_padding(self.padding.clone())
            .with_dilation([self.dilation])
            .with_ceil_mode(self.ceil_mode)
    }
}

impl ModuleDisplay for MaxPool1d {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let Self { kernel_size, stride, padding, dilation, ceil_mode } = self;
        describe(content, "MaxPool1d", &named([kernel_size, stride, padding, dilation, ceil_mode]))
    }
}

config! {
    /// Builds a [`MaxPool2d`].
    MaxPool2dConfig,
    required {
        /// The size of a window.
        kernel_size: [usize; 2],
    }
    optional {
        /// The step between neighbouring windows. Default: the size of a window.
        strides: [usize; 2] = kernel_size => with_strides([usize; 2]),
        /// How far windows may stick out. Default: not at all.
        padding: PaddingConfig2d = PaddingConfig2d::Valid
            => with_padding(impl Into<Padding<2>>) via Padding<2>,
        /// The step between neighbouring taps. Default: 1.
        dilation: [usize; 2] = [1; 2] => with_dilation([usize; 2]),
        /// See [`MaxPoolOptions::with_ceil_mode`]. Default: no.
        ceil_mode: bool = false => with_ceil_mode(bool),
    }
}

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
#[derive(Module, Clone, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct MaxPool2d {
    /// The step between neighbouring windows.
    pub stride: [usize; 2],
    /// The size of a window.
    pub kernel_size: [usize; 2],
    /// How far windows may stick out.
    pub padding: PaddingConfig2d,
    /// The step between neighbouring taps.
    pub dilation: [usize; 2],
    /// See [`MaxPoolOptions::with_ceil_mode`].
    pub ceil_mode: bool,
}

impl MaxPool2dConfig {
    /// The layer.
    ///
    /// # Panics
    ///
    /// If a size is 0 or past its limit.
    #[track_caller]
    pub fn init(&self) -> MaxPool2d {
        let Self { kernel_size, strides: stride, padding, dilation, ceil_mode } = self.clone();
        let layer = MaxPool2d { stride, kernel_size, padding, dilation, ceil_mode };
        or_panic(layer.options().request().check_windows());
        layer
    }
}

impl MaxPool2d {
    /// Pools `input`.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels, height, width]`
    /// - result: `[batch, channels, height_out, width_out]`
    ///
    /// # Panics
    ///
    /// If no window fits the input, or a tensor is too large for the device.
    #[track_caller]
    pub fn forward<B: ConvkitBackend>(&self, input: Tensor<B, 4>) -> Tensor<B, 4> {
        max_pool(input, self.options())
    }

    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape(&self, input: [usize; 4]) -> Result<[usize; 4], ShapeError> {
        self.options().output_shape(input)
    }

    fn options(&self) -> MaxPoolOptions<2> {
        MaxPoolOptions::new(self.kernel_size)
            .with_stride(self.stride)
            .with_padding(self.padding.clone())
            .with_dilation(self.dilation)
            .with_ceil_mode(self.ceil_mode)
    }
}

impl ModuleDisplay for MaxPool2d {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let Self { kernel_size, stride, padding, dilation, ceil_mode } = self;
        describe(content, "MaxPool2d", &named([kernel_size, stride, padding, dilation, ceil_mode]))
    }
}

config! {
    /// Builds a [`MaxPool3d`].
    MaxPool3dConfig,
    required {
        /// The size of a window.
        kernel_size: [usize; 3],
    }
    optional {
        /// The step between neighbouring windows. Default: the size of a window.
        strides: [usize; 3] = kernel_size => with_strides([usize; 3]),
        /// How far windows may stick out. Default: not at all.
        padding: PaddingConfig3d = PaddingConfig3d::Valid
            => with_padding(impl Into<Padding<3>>) via Padding<3>,
        /// The step between neighbouring taps. Default: 1.
        dilation: [usize; 3] = [1; 3] => with_dilation([usize; 3]),
        /// See [`MaxPoolOptions::with_ceil_mode`]. Default: no.
        ceil_mode: bool = false => with_ceil_mode(bool),
    }
}

/// Takes the largest entry of each window of a volume, as [`max_pool`] does.
#[derive(Module, Clone, Debug)]
#[module(custom_display)]
#[non_exhaustive]
pub struct MaxPool3d {
    /// The step between neighbouring windows.
    pub stride: [usize; 3],
    /// The size of a window.
    pub kernel_size: [usize; 3],
    /// How far windows may stick out.
    pub padding: PaddingConfig3d,
    /// The step between neighbouring taps.
    pub dilation: [usize; 3],
    /// See [`MaxPoolOptions::with_ceil_mode`].
    pub ceil_mode: bool,
}

impl MaxPool3dConfig {
    /// The layer.
    ///
    /// # Panics
    ///
    /// If a size is 0 or past its limit.
    #[track_caller]
    pub fn init(&self) -> MaxPool3d {
        let Self { kernel_size, strides: stride, padding, dilation, ceil_mode } = self.clone();
        let layer = MaxPool3d { stride, kernel_size, padding, dilation, ceil_mode };
        or_panic(layer.options().request().check_windows());
        layer
    }
}

impl MaxPool3d {
    /// Pools `input`.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels, depth, height, width]`
    /// - result: `[batch, channels, depth_out, height_out, width_out]`
    ///
    /// # Panics
    ///
    /// If no window fits the input, or a tensor is too large for the device.
    #[track_caller]
    pub fn forward<B: ConvkitBackend>(&self, input: Tensor<B, 5>) -> Tensor<B, 5> {
        max_pool(input, self.options())
    }

    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape(&self, input: [usize; 5]) -> Result<[usize; 5], ShapeError> {
        self.options().output_shape(input)
    }

    fn options(&self) -> MaxPoolOptions<3> {
        MaxPoolOptions::new(self.kernel_size)
            .with_stride(self.stride)
            .with_padding(self.padding)
            .with_dilation(self.dilation)
            .with_ceil_mode(self.ceil_mode)
    }
}

impl ModuleDisplay for MaxPool3d {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        on_one_line()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let Self { kernel_size, stride, padding, dilation, ceil_mode } = self;
        describe(content, "MaxPool3d", &named([kernel_size, stride, padding, dilation, ceil_mode]))
    }
}

/// The options under the names that Burn prints.
fn named(
    [kernel_size, stride, padding, dilation, ceil_mode]: [&dyn Debug; 5],
) -> [(&str, &dyn Debug); 5] {
    [
        ("kernel_size", kernel_size),
        ("stride", stride),
        ("padding", padding),
        ("dilation", dilation),
        ("ceil_mode", ceil_mode),
    ]
}
