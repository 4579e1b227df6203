//! The shape of an image and of its windows laid out as columns.

use std::fmt;

use crate::error::{Problem, require};
use crate::limits::{require_taps, require_tensor};
use crate::window::axis_names;
use crate::{Axis, ShapeError, Window};

/// The options of an unfold or a fold, not yet validated.
#[derive(Clone, Debug)]
pub struct ColumnsRequest {
    /// Taps along each of one to three spatial axes.
    pub kernel: Vec<usize>,
    /// One for each axis.
    pub windows: Vec<Window>,
}

/// An image `[batch, channels, ..]` and its columns `[batch, channels * taps, positions]`, always
/// seen with three spatial axes; missing leading ones have length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ColumnsGeometry {
    batch: usize,
    channels: usize,
    spatial_rank: usize,
    axes: [Axis; 3],
    averaged: bool,
}

impl ColumnsRequest {
    /// Checks everything that is known before there is an image.
    pub fn check_windows(&self, operator: &'static str) -> Result<(), ShapeError> {
        self.require_windows().map_err(|problem| problem.of(operator))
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

    fn require_windows(&self) -> Result<(), Problem> {
        let names = axis_names(self.windows.len())?;
        require!(self.kernel.len() == names.len(), Rank, "the kernel needs one size for each axis");
        for ((window, &size), name) in self.windows.iter().zip(&self.kernel).zip(names) {
            window.reach(name, size)?;
        }
        require_taps(&self.kernel)
    }

    fn of_image(&self, image: &[usize]) -> Result<ColumnsGeometry, Problem> {
        self.require_windows()?;
        let rank = self.windows.len();
        let names = axis_names(self.windows.len())?;
        require!(
            image.len() == rank + 2,
            Rank,
            "the image has shape {image:?}; it must be [batch, channels, {}]",
            names.join(", ")
        );
        let batch = image[0];
        let channels = image[1];
        let size = &image[2..];
        require!(
            channels > 0,
            EmptyAxis,
            "the image {image:?} has no channels; only the batch may be empty"
        );
        let mut axes = [Axis::identity(1); 3];
        for (i, name) in names.iter().enumerate() {
            axes[3 - rank + i] = self.windows[i].slide(name, self.kernel[i], size[i])?;
        }
        require_tensor("image", image)?;
        let geometry =
            ColumnsGeometry { batch, channels, spatial_rank: rank, axes, averaged: false };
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
        self.require_windows()?;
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

    /// Batch items times channels.
    pub fn planes(&self) -> usize {
        self.batch * self.channels
    }

    /// Depth, height and width.
    pub fn axes(&self) -> [Axis; 3] {
        self.axes
    }

    /// Entries of one window of one channel.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.kernel).product()
    }

    /// Windows in one plane.
    pub fn positions(&self) -> usize {
        self.axes.iter().map(|axis| axis.output).product()
    }

    /// Entries of one plane.
    pub fn volume(&self) -> usize {
        self.axes.iter().map(|axis| axis.input).product()
    }

    /// With the caller's rank.
    pub fn image_shape(&self) -> Vec<usize> {
        self.leading().chain(self.spatial(|axis| axis.input)).collect()
    }

    /// `[batch, channels * taps, positions]`.
    pub fn columns_shape(&self) -> Vec<usize> {
        vec![self.batch, self.channels * self.taps(), self.positions()]
    }

    fn split_columns_shape(&self) -> Vec<usize> {
        let kernel = self.spatial(|axis| axis.kernel);
        let windows = self.spatial(|axis| axis.output);
        self.leading().chain(kernel).chain(windows).collect()
    }

    fn leading(&self) -> impl Iterator<Item = usize> {
        [self.batch, self.channels].into_iter()
    }

    fn spatial(&self, of: fn(&Axis) -> usize) -> impl Iterator<Item = usize> {
        self.axes[3 - self.spatial_rank..].iter().map(of)
    }
}

impl fmt::Display for ColumnsGeometry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} as {:?}", self.image_shape(), self.columns_shape())
    }
}
