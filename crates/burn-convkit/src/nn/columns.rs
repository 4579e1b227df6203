//! The unfold and fold layers.

use burn::prelude::*;
use convkit_geometry::columns::ColumnsRequest;
use convkit_geometry::{Padding, ShapeError, Window};

use super::config::config;
use crate::backend::{ConvkitBackend, Runner};
use crate::columns::functions::{to_columns, to_image};
use crate::columns::options::{FoldRequest, unfolded_shape};
use crate::operands::or_panic;

config! {
    /// Builds an [`Unfold`].
    UnfoldConfig,
    required {
        /// Taps along each of 1 to 3 axes.
        kernel_size: Vec<usize> as impl Into<Vec<usize>>,
    }
    optional {
        /// The step between neighbouring windows. Default, or empty: 1.
        stride: Vec<usize> = Vec::new() => with_stride(impl Into<Vec<usize>>),
        /// The step between neighbouring taps. Default, or empty: 1.
        dilation: Vec<usize> = Vec::new() => with_dilation(impl Into<Vec<usize>>),
        /// Zeros before and after each axis. Default, or empty: none.
        padding: Vec<(usize, usize)> = Vec::new() => with_padding(impl Into<Vec<(usize, usize)>>),
    }
}

config! {
    /// Builds a [`Fold`].
    FoldConfig,
    required {
        /// The length of each of the image's 1 to 3 spatial axes.
        output_size: Vec<usize> as impl Into<Vec<usize>>,
        /// Taps along each axis.
        kernel_size: Vec<usize> as impl Into<Vec<usize>>,
    }
    optional {
        /// The step between neighbouring windows. Default, or empty: 1.
        stride: Vec<usize> = Vec::new() => with_stride(impl Into<Vec<usize>>),
        /// The step between neighbouring taps. Default, or empty: 1.
        dilation: Vec<usize> = Vec::new() => with_dilation(impl Into<Vec<usize>>),
        /// How far windows stick out before and after each axis. Those entries are dropped. Default,
        /// or empty: none.
        padding: Vec<(usize, usize)> = Vec::new() => with_padding(impl Into<Vec<(usize, usize)>>),
        /// Whether windows that overlap are averaged instead of summed. Default: no.
        average: bool = false => with_average(bool),
    }
}

/// Copies each window of an image into a column.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::UnfoldConfig;
///
/// let patches = UnfoldConfig::new([16, 16]).with_stride([16, 16]).init();
/// let images = Tensor::<Flex, 4>::ones([2, 3, 32, 48], &Default::default());
/// assert_eq!(patches.forward(images).dims(), [2, 3 * 16 * 16, 6]);
/// ```
#[derive(Module, Clone, Debug)]
pub struct Unfold {
    request: ColumnsRequest,
}

/// Adds each column into its window of an image.
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::nn::FoldConfig;
///
/// let columns = Tensor::<Flex, 3>::ones([1, 2, 3], &Default::default());
/// let line: Tensor<Flex, 3> = FoldConfig::new([4], [2]).init().forward(columns);
/// assert_eq!(line.into_data().to_vec::<f32>().unwrap(), [1.0, 2.0, 2.0, 1.0]);
/// ```
#[derive(Module, Clone, Debug)]
pub struct Fold {
    request: FoldRequest,
}

impl UnfoldConfig {
    /// The layer.
    ///
    /// # Panics
    ///
    /// If a size is 0 or past its limit, or the options have different numbers of axes.
    #[track_caller]
    pub fn init(&self) -> Unfold {
        let Self { kernel_size, stride, dilation, padding } = self;
        Unfold { request: request("unfold", kernel_size, stride, dilation, padding) }
    }
}

impl FoldConfig {
    /// The layer.
    ///
    /// # Panics
    ///
    /// As [`UnfoldConfig::init`], or if no window fits the image.
    #[track_caller]
    pub fn init(&self) -> Fold {
        let columns =
            request("fold", &self.kernel_size, &self.stride, &self.dilation, &self.padding);
        or_panic(columns.check_size(&self.output_size));
        Fold {
            request: FoldRequest { columns, size: self.output_size.clone(), average: self.average },
        }
    }
}

#[track_caller]
fn request(
    operator: &'static str,
    kernel: &[usize],
    stride: &[usize],
    dilation: &[usize],
    padding: &[(usize, usize)],
) -> ColumnsRequest {
    for (option, len) in
        [("stride", stride.len()), ("dilation", dilation.len()), ("padding", padding.len())]
    {
        let axes = kernel.len();
        assert!(
            len == 0 || len == axes,
            "{operator}: the {option} has {len} entries, but the kernel has {axes} axes"
        );
    }
    let window = |axis: usize| {
        let (before, after) = padding.get(axis).copied().unwrap_or_default();
        Window {
            stride: stride.get(axis).copied().unwrap_or(1),
            dilation: dilation.get(axis).copied().unwrap_or(1),
            padding: Padding::Explicit(before, after),
        }
    };
    let request =
        ColumnsRequest { kernel: kernel.into(), windows: (0..kernel.len()).map(window).collect() };
    or_panic(request.check_windows(operator));
    request
}

impl Unfold {
    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; 3], ShapeError> {
        unfolded_shape(&self.request, &input)
    }

    /// Copies each window of `input` into a column, as [`ops::unfold`](crate::ops::unfold) does.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels, spatial..]`
    /// - result: `[batch, channels * taps, windows]`
    ///
    /// # Panics
    ///
    /// If the input does not fit the layer, or a tensor is too large for the device.
    #[track_caller]
    pub fn forward<B: ConvkitBackend, const D: usize>(&self, input: Tensor<B, D>) -> Tensor<B, 3> {
        to_columns(&Runner::kernels(), input, &self.request)
    }
}

impl Fold {
    /// The shape that `forward` gives for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that `forward` would panic with.
    pub fn output_shape<const C: usize, const D: usize>(
        &self,
        input: [usize; C],
    ) -> Result<[usize; D], ShapeError> {
        self.request.output_shape(&input)
    }

    /// Adds each column of `input` into its window, as [`ops::fold`](crate::ops::fold) does.
    ///
    /// # Shapes
    ///
    /// - `input`: `[batch, channels * taps, windows]`, or `[batch, channels, kernel_size.., windows..]`
    /// - result: `[batch, channels, output_size..]`
    ///
    /// # Panics
    ///
    /// If the input does not fit the layer, or a tensor is too large for the device.
    #[track_caller]
    pub fn forward<B: ConvkitBackend, const C: usize, const D: usize>(
        &self,
        input: Tensor<B, C>,
    ) -> Tensor<B, D> {
        to_image(&Runner::kernels(), input, &self.request)
    }
}
