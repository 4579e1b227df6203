//! The shape of an image and of its windows laid out as columns.

use std::fmt;
use std::ops::Deref;

use crate::error::{Problem, ShapeError, require};
use crate::limits::require_tensor;
use crate::sliding::{SlidingWindows, require_windows};
use crate::window::Window;

/// The options of an unfold or a fold, not yet validated.
#[derive(Clone, Debug)]
pub struct ColumnsRequest {
    /// Taps along each of one to three spatial axes.
    pub kernel: Vec<usize>,
    /// One for each axis.
    pub windows: Vec<Window>,
}

/// An image `[batch, channels, ..]` and its columns `[batch, channels * taps, positions]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnsGeometry {
    windows: SlidingWindows,
    averaged: bool,
}

impl ColumnsRequest {
    /// Checks everything that is known before there is an image.
    pub fn check_windows(&self, operator: &'static str) -> Result<(), ShapeError> {
        require_windows(&self.kernel, &self.windows).map_err(|problem| problem.of(operator))
    }

    /// Checks that windows fit an image of `size`, for a fold.
    pub fn check_size(&self, size: &[usize]) -> Result<(), ShapeError> {
        self.of_size([1, 1], size).map(drop).map_err(|problem| problem.of("fold"))
    }

    /// The geometry of unfolding an image of this shape.
    pub fn unfold(&self, image: &[usize]) -> Result<ColumnsGeometry, ShapeError> {
        self.of_image(image).map_err(|problem| problem.of("unfold"))
    }

    /// The geometry of folding `columns` into an image of `size` that has `image_rank` axes in all.
    ///
    /// `columns` may also have an axis for the channels and each kernel and window axis.
    pub fn fold(
        &self,
        columns: &[usize],
        size: &[usize],
        image_rank: usize,
    ) -> Result<ColumnsGeometry, ShapeError> {
        self.of_columns(columns, size, image_rank).map_err(|problem| problem.of("fold"))
    }

    fn of_image(&self, image: &[usize]) -> Result<ColumnsGeometry, Problem> {
        let windows = SlidingWindows::new(image, &self.kernel, &self.windows, Window::slide)?;
        let geometry = ColumnsGeometry { windows, averaged: false };
        require_tensor("columns", &geometry.split_columns_shape())?;
        Ok(geometry)
    }

    fn of_size(&self, leading: [usize; 2], size: &[usize]) -> Result<ColumnsGeometry, Problem> {
        let kernel = &self.kernel;
        require!(
            size.len() == kernel.len(),
            Rank,
            "the image's size {size:?} and the kernel {kernel:?} have different numbers of axes"
        );
        self.of_image(&[&leading, size].concat())
    }

    fn of_columns(
        &self,
        columns: &[usize],
        size: &[usize],
        image_rank: usize,
    ) -> Result<ColumnsGeometry, Problem> {
        require_windows(&self.kernel, &self.windows)?;
        let rank = self.windows.len();
        let kernel = &self.kernel;
        require!(
            image_rank == rank + 2,
            Rank,
            "a result of rank {image_rank} was asked for; with {rank} spatial axes it must be {}",
            rank + 2
        );
        let split = columns.len() == 2 + 2 * rank;
        require!(
            split || columns.len() == 3,
            Rank,
            "the columns have shape {columns:?}; they must be [batch, channels * taps, positions] \
             or [batch, channels, kernel.., windows..]"
        );
        let (batch, item) = columns.split_at(1);
        let taps: usize = if split { 1 } else { kernel.iter().product() };
        require!(
            item[0] > 0 && item[0].is_multiple_of(taps),
            Mismatch,
            "the columns {columns:?} have {} rows, which is not a positive multiple of the {taps} taps of the kernel {kernel:?}",
            item[0]
        );
        let geometry = self.of_size([batch[0], item[0] / taps], size)?;
        if split {
            let wanted = geometry.split_columns_shape();
            require!(
                columns == wanted,
                Mismatch,
                "the columns have shape {columns:?}, but the kernel {kernel:?} and an image of size {size:?} make {wanted:?}"
            );
        } else {
            require!(
                item[1] == geometry.positions(),
                Mismatch,
                "there are {} columns, but an image of size {size:?} has {} windows, {:?} along its axes",
                item[1],
                geometry.positions(),
                geometry.spatial(|axis| axis.output).collect::<Vec<_>>()
            );
        }
        Ok(geometry)
    }
}

impl ColumnsGeometry {
    /// If `averaged`, each entry of the image is divided by the number of windows that hold it:
    /// after a fold, and before an unfold, so that the two stay adjoint.
    pub fn with_average(self, averaged: bool) -> Self {
        Self { averaged, ..self }
    }

    /// See [`Self::with_average`].
    pub fn averaged(&self) -> bool {
        self.averaged
    }

    /// `[batch, channels * taps, positions]`.
    pub fn columns_shape(&self) -> Vec<usize> {
        let [batch, channels] = self.batch_and_channels();
        vec![batch, channels * self.taps(), self.positions()]
    }

    fn split_columns_shape(&self) -> Vec<usize> {
        let mut shape = self.shape(|axis| axis.kernel);
        shape.extend(self.spatial(|axis| axis.output));
        shape
    }
}

impl Deref for ColumnsGeometry {
    type Target = SlidingWindows;

    fn deref(&self) -> &SlidingWindows {
        &self.windows
    }
}

impl fmt::Display for ColumnsGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} as {:?}", self.image_shape(), self.columns_shape())
    }
}
