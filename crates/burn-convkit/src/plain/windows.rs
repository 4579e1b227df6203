//! Unfolding and folding, a few windows at a time.

use std::ops::Range;

use burn::prelude::*;
use convkit_geometry::Axis;

use super::long_sums::Scatter;
use crate::tensors::{flatten, indices, reshape, zeros};

/// Elements in the columns of one chunk of windows.
const CHUNK_ELEMENTS: usize = 1 << 20;

/// The windows of a batch of images.
///
/// An image is held as one row of channels for each position, then one row for all the padding.
pub(super) struct Windows {
    pub batch: usize,
    pub channels: usize,
    pub axes: [Axis; 3],
    /// Added to every position.
    pub origin: [isize; 3],
}

impl Windows {
    fn volume(&self, of: fn(&Axis) -> usize) -> usize {
        self.axes.iter().map(of).product()
    }

    pub(super) fn taps(&self) -> usize {
        self.volume(|axis| axis.kernel)
    }

    fn padding_row(&self) -> usize {
        self.batch * self.volume(|axis| axis.input)
    }

    /// Runs of windows whose columns stay small, for windows of `width` channels.
    pub(super) fn chunks(&self, width: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        let count = self.batch * self.volume(|axis| axis.output);
        let size = (CHUNK_ELEMENTS / (self.taps() * width)).max(1);
        (0..count).step_by(size).map(move |first| first..count.min(first + size))
    }

    /// The rows of an image that was laid out `[batch, channels, positions]`.
    pub(super) fn rows<B: Backend>(&self, image: Tensor<B, 1>) -> Tensor<B, 2> {
        let padding = zeros([1, self.channels], &image);
        let image = image.reshape([self.batch, self.channels, self.volume(|axis| axis.input)]);
        Tensor::cat(
            vec![reshape(image.swap_dims(1, 2), [self.padding_row(), self.channels]), padding],
            0,
        )
    }

    /// Rows of zeros to [`Self::fold`] into, of the type and on the device of `like`.
    pub(super) fn zero_rows<B: Backend>(&self, like: &Tensor<B, 1>) -> Scatter<B> {
        Scatter::with_spare_row([self.padding_row(), self.channels], like)
    }

    /// The inverse of [`Self::rows`].
    pub(super) fn image<B: Backend>(&self, rows: Tensor<B, 2>) -> Tensor<B, 1> {
        let shape = [self.batch, self.volume(|axis| axis.input), self.channels];
        flatten(reshape(rows.narrow(0, 0, self.padding_row()), shape).swap_dims(1, 2))
    }

    /// `[taps * windows, channels]`.
    pub(super) fn unfold<B: Backend>(
        &self,
        rows: &Tensor<B, 2>,
        windows: Range<usize>,
    ) -> Tensor<B, 2> {
        rows.clone().select(0, indices(self.row_numbers(windows).into_iter(), &rows.device()))
    }

    /// Adds `columns` to the rows that [`Self::unfold`] would take them from.
    pub(super) fn fold<B: Backend>(
        &self,
        rows: Scatter<B>,
        windows: Range<usize>,
        columns: Tensor<B, 1>,
    ) -> Scatter<B> {
        let columns = columns.reshape([self.taps() * windows.len(), self.channels]);
        rows.add(&self.row_numbers(windows), columns)
    }

    /// The row that each tap reads in each of `windows`, with the windows fastest.
    fn row_numbers(&self, windows: Range<usize>) -> Vec<usize> {
        let row = |tap, window| self.row_number(tap, window).unwrap_or(self.padding_row());
        let of_tap = |tap| windows.clone().map(move |window| row(tap, window));
        (0..self.taps()).flat_map(of_tap).collect()
    }

    /// The row that `tap` of `window` reads, unless it reads the padding.
    fn row_number(&self, mut tap: usize, mut window: usize) -> Option<usize> {
        let mut row = 0;
        let mut row_stride = 1;
        for (axis, origin) in self.axes.iter().zip(self.origin).rev() {
            let start = window % axis.output * axis.stride;
            let position = start.checked_add_signed(origin + axis.tap_offset(tap % axis.kernel));
            row += row_stride * position.filter(|&position| position < axis.input)?;
            tap /= axis.kernel;
            window /= axis.output;
            row_stride *= axis.input;
        }
        // What is left of the window's number is its batch item.
        Some(row + window * row_stride)
    }
}
