//! Options of unfold and fold.

use convkit_geometry::ShapeError;
use convkit_geometry::columns::ColumnsRequest;

use crate::sliding::{Sliding, sliding_builders};

/// Options of an unfold over `N` spatial axes, from 1 to 3.
///
/// Each axis has `(before + size + after - dilation * (kernel_size - 1) - 1) / stride + 1` windows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnfoldOptions<const N: usize> {
    kernel_size: [usize; N],
    sliding: Sliding<N>,
}

impl<const N: usize> UnfoldOptions<N> {
    /// Windows of this size, with stride 1, dilation 1 and no padding.
    pub fn new(kernel_size: [usize; N]) -> Self {
        Self { kernel_size, sliding: Sliding::default() }
    }

    sliding_builders!();

    /// The shape of the columns of an image of this shape.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; 3], ShapeError> {
        unfolded_shape(&self.request(), &input)
    }

    pub(crate) fn request(&self) -> ColumnsRequest {
        ColumnsRequest { kernel: self.kernel_size.into(), windows: self.sliding.windows() }
    }
}

pub(crate) fn unfolded_shape(
    request: &ColumnsRequest,
    image: &[usize],
) -> Result<[usize; 3], ShapeError> {
    let shape = request.unfold(image)?.columns_shape();
    Ok(std::array::from_fn(|axis| shape[axis]))
}

/// Options of a fold over `N` spatial axes, from 1 to 3: those of the unfold that it reverses, and
/// the size of the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FoldOptions<const N: usize> {
    output_size: [usize; N],
    kernel_size: [usize; N],
    sliding: Sliding<N>,
    average: bool,
}

impl<const N: usize> FoldOptions<N> {
    /// Sums windows of `kernel_size` into an image of `output_size`, with stride 1, dilation 1 and
    /// no padding.
    pub fn new(output_size: [usize; N], kernel_size: [usize; N]) -> Self {
        Self { output_size, kernel_size, sliding: Sliding::default(), average: false }
    }

    sliding_builders!();

    /// Divides each pixel's sum by the number of windows that cover it. An uncovered pixel is 0
    /// either way.
    #[must_use]
    pub fn with_average(self, average: bool) -> Self {
        Self { average, ..self }
    }

    /// The shape of the image, for columns of this shape.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const C: usize, const D: usize>(
        &self,
        input: [usize; C],
    ) -> Result<[usize; D], ShapeError> {
        self.request().output_shape(&input)
    }

    pub(crate) fn request(&self) -> FoldRequest {
        let columns =
            UnfoldOptions { kernel_size: self.kernel_size, sliding: self.sliding }.request();
        FoldRequest { columns, size: self.output_size.into(), average: self.average }
    }
}

/// [`FoldOptions`] with the number of axes erased.
#[derive(Clone, Debug)]
pub(crate) struct FoldRequest {
    pub columns: ColumnsRequest,
    pub size: Vec<usize>,
    pub average: bool,
}

impl FoldRequest {
    pub(crate) fn output_shape<const D: usize>(
        &self,
        columns: &[usize],
    ) -> Result<[usize; D], ShapeError> {
        let shape = self.columns.fold(columns, &self.size, D)?.image_shape();
        Ok(std::array::from_fn(|axis| shape[axis]))
    }
}
