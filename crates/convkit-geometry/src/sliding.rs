//! Windows that slide over each plane of an image by itself, as those of an unfold or a pool do.

use crate::error::{Problem, require};
use crate::limits::{require_taps, require_tensor};
use crate::operator::Spec;
use crate::window::{Axis, Window, axis_names};

/// Lays windows along one axis. It takes the axis's name, the kernel's size and the input's length.
pub(crate) type Slide = fn(&Window, &str, usize, usize) -> Result<Axis, Problem>;

/// An image `[batch, channels, ..]` and its windows. It is always seen with three spatial axes, and
/// missing leading ones have length 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlidingWindows {
    batch: usize,
    channels: usize,
    spatial_rank: usize,
    axes: [Axis; 3],
}

/// Checks everything that is known before there is an image.
pub(crate) fn require_windows(kernel: &[usize], windows: &[Window]) -> Result<(), Problem> {
    let names = axis_names(windows.len())?;
    require!(kernel.len() == names.len(), Rank, "the kernel needs one size for each axis");
    for ((window, &size), name) in windows.iter().zip(kernel).zip(names) {
        window.reach(name, size)?;
    }
    require_taps(kernel)
}

/// Checks that `image` is `[batch, channels, ..]`, with `rank` spatial axes and some channels.
pub(crate) fn require_image(image: &[usize], rank: usize) -> Result<(), Problem> {
    let names = axis_names(rank)?;
    require!(
        image.len() == rank + 2,
        Rank,
        "the image has shape {image:?}; it must be [batch, channels, {}]",
        names.join(", ")
    );
    require!(
        image[1] > 0,
        EmptyAxis,
        "the image {image:?} has no channels; only the batch may be empty"
    );
    Ok(())
}

impl SlidingWindows {
    pub(crate) fn new(
        image: &[usize],
        kernel: &[usize],
        windows: &[Window],
        slide: Slide,
    ) -> Result<Self, Problem> {
        require_windows(kernel, windows)?;
        let rank = windows.len();
        let names = axis_names(rank)?;
        require_image(image, rank)?;
        let batch = image[0];
        let channels = image[1];
        let size = &image[2..];
        let mut axes = [Axis::identity(1); 3];
        for (i, name) in names.iter().enumerate() {
            axes[3 - rank + i] = slide(&windows[i], name, kernel[i], size[i])?;
        }
        require_tensor("image", image)?;
        Ok(Self { batch, channels, spatial_rank: rank, axes })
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

    /// A bound on the number of windows that hold any one entry.
    pub fn most_coverage(&self) -> usize {
        self.axes.iter().map(Axis::most_coverage).product()
    }

    /// With the caller's rank.
    pub fn image_shape(&self) -> Vec<usize> {
        self.shape(|axis| axis.input)
    }

    /// The spec of the image.
    pub(crate) fn image(&self) -> Spec {
        self.spec(|axis| axis.input)
    }

    /// The spec of a tensor whose spatial axes have the lengths that `of` gives.
    pub(crate) fn spec(&self, of: fn(&Axis) -> usize) -> Spec {
        Spec::channels_first(self.shape(of), self.spatial_rank)
    }

    pub(crate) fn shape(&self, of: fn(&Axis) -> usize) -> Vec<usize> {
        self.batch_and_channels().into_iter().chain(self.spatial(of)).collect()
    }

    pub(crate) fn batch_and_channels(&self) -> [usize; 2] {
        [self.batch, self.channels]
    }

    /// Something of each of the caller's spatial axes.
    pub(crate) fn spatial(&self, of: fn(&Axis) -> usize) -> impl Iterator<Item = usize> {
        self.axes[3 - self.spatial_rank..].iter().map(of)
    }
}
