//! Options of the average pool and of the resize.

use convkit_geometry::ShapeError;
use convkit_geometry::pool::PoolRequest;
use convkit_geometry::resample::{
    InterpolateMode, ResampleGeometry, ResizeRequest, Target, average,
};

use crate::sliding::{Padding, Sliding};

/// Options of an average pool over `N` spatial axes, from 1 to 3.
///
/// Each axis has `(before + size + after - kernel_size) / stride + 1` outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AvgPoolOptions<const N: usize> {
    kernel_size: [usize; N],
    sliding: Sliding<N>,
    count_include_pad: bool,
    ceil_mode: bool,
}

impl<const N: usize> AvgPoolOptions<N> {
    /// Windows of this size that do not overlap, with no padding.
    pub fn new(kernel_size: [usize; N]) -> Self {
        let sliding = Sliding { stride: kernel_size, ..Sliding::default() };
        Self { kernel_size, sliding, count_include_pad: true, ceil_mode: false }
    }

    /// Sets the step between neighbouring windows.
    #[must_use]
    pub fn with_stride(mut self, stride: [usize; N]) -> Self {
        self.sliding.stride = stride;
        self
    }

    /// Sets the [`Padding`].
    #[must_use]
    pub fn with_padding(mut self, padding: impl Into<Padding<N>>) -> Self {
        self.sliding.padding = padding.into();
        self
    }

    /// Sets whether the padding's zeros count towards a window's mean. By default they do.
    #[must_use]
    pub fn with_count_include_pad(self, count_include_pad: bool) -> Self {
        Self { count_include_pad, ..self }
    }

    /// As [`MaxPoolOptions::with_ceil_mode`](crate::ops::MaxPoolOptions::with_ceil_mode). What the
    /// last window overhangs never counts towards its mean.
    #[must_use]
    pub fn with_ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// The shape of the result, for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; D], ShapeError> {
        self.geometry(&input).map(output_shape)
    }

    pub(crate) fn request(&self) -> PoolRequest {
        PoolRequest {
            operator: "avg_pool",
            kernel: self.kernel_size.into(),
            windows: self.sliding.windows(),
            ceil_mode: self.ceil_mode,
        }
    }

    pub(super) fn geometry(&self, input: &[usize]) -> Result<ResampleGeometry, ShapeError> {
        average(&self.request(), self.count_include_pad, input)
    }
}

/// Options of a resize of `N` spatial axes, from 1 to 3. The defaults are those of PyTorch's
/// `interpolate`: the nearest entry, and corners that are not aligned.
#[derive(Clone, Debug)]
pub struct ResizeOptions<const N: usize>(ResizeRequest);

impl<const N: usize> ResizeOptions<N> {
    /// To these lengths.
    pub fn to_size(size: [usize; N]) -> Self {
        Self::of(Target::Size(size.into()))
    }

    /// To the input's lengths times these, rounded down. As in PyTorch, the positions that are read
    /// follow the scale itself, and not the rounded lengths.
    pub fn by_scale(scale: [f64; N]) -> Self {
        Self::of(Target::Scale(scale.into()))
    }

    /// As [`Self::by_scale`], but the positions follow the rounded lengths.
    pub(crate) fn by_rounded_scale(scale: [f64; N]) -> Self {
        Self::of(Target::RoundedScale(scale.into()))
    }

    fn of(target: Target) -> Self {
        Self(ResizeRequest { target, mode: InterpolateMode::Nearest, align_corners: false })
    }

    /// Sets the [`InterpolateMode`].
    #[must_use]
    pub fn with_mode(self, mode: InterpolateMode) -> Self {
        Self(ResizeRequest { mode, ..self.0 })
    }

    /// Keeps the first and the last entry of each axis in place. Only the linear mode heeds it.
    #[must_use]
    pub fn with_align_corners(self, align_corners: bool) -> Self {
        Self(ResizeRequest { align_corners, ..self.0 })
    }

    /// The shape of the result, for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; D], ShapeError> {
        self.geometry(&input).map(output_shape)
    }

    pub(super) fn geometry(&self, input: &[usize]) -> Result<ResampleGeometry, ShapeError> {
        self.0.geometry(input)
    }
}

/// `D` must be the rank of the input.
pub(crate) fn output_shape<const D: usize>(geometry: ResampleGeometry) -> [usize; D] {
    let shape = geometry.output_shape();
    std::array::from_fn(|axis| shape[axis])
}
