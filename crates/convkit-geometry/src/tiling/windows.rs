//! Where the windows lie, by the rules of MONAI's sliding window.

use std::array::from_fn;

use super::region::Region;
use crate::error::{Problem, require};

/// Windows of one size that cover an image. They are numbered with the last axis fastest.
#[derive(Clone, Debug)]
pub struct Windows<const N: usize> {
    axes: [AxisWindows; N],
}

#[derive(Clone, Debug)]
struct AxisWindows {
    image: usize,
    window: usize,
    /// In rising order. An image that is shorter than the window has one, at or before 0.
    starts: Vec<isize>,
}

impl<const N: usize> Windows<N> {
    /// Windows that share this part of their length with the next one along each axis.
    pub fn new(image: [usize; N], window: [usize; N], overlap: [f64; N]) -> Result<Self, Problem> {
        require!(
            !window.contains(&0),
            InvalidOption,
            "the window is {window:?}; each side must be at least 1"
        );
        require!(
            overlap.iter().all(|share| (0.0..1.0).contains(share)),
            InvalidOption,
            "the overlap is {overlap:?}; each entry must be at least 0 and less than 1"
        );
        require!(
            !image.contains(&0),
            EmptyAxis,
            "the input's size is {image:?}; no axis may be empty"
        );
        Ok(Self {
            axes: from_fn(|axis| AxisWindows::new(image[axis], window[axis], overlap[axis])),
        })
    }

    /// The same windows, on a grid where each has this size.
    #[must_use]
    pub(super) fn scaled_to(&self, window: [usize; N]) -> Self {
        Self { axes: from_fn(|axis| self.axes[axis].scaled_to(window[axis])) }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.grid().volume()
    }

    /// What they cover, without padding.
    pub fn image(&self) -> Region<N> {
        Region { start: [0; N], size: self.axes.each_ref().map(|axis| axis.image) }
    }

    /// The window with this number.
    pub fn window(&self, number: usize) -> Region<N> {
        self.at(self.grid().position(number))
    }

    /// The image, cut across its first axis wherever a window starts or ends.
    pub fn slabs(&self) -> Vec<Region<N>> {
        let AxisWindows { image, window, starts } = &self.axes[0];
        let edges = starts.iter().flat_map(|&start| [start, start + *window as isize]);
        let mut cuts: Vec<isize> = edges.map(|edge| edge.clamp(0, *image as isize)).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let between = |pair: &[isize]| {
            let mut slab = self.image();
            slab.start[0] = pair[0];
            slab.size[0] = pair[0].abs_diff(pair[1]);
            slab
        };
        cuts.windows(2).map(between).collect()
    }

    /// The windows that share a position with `window`, itself among them.
    pub(super) fn overlapping(&self, window: &Region<N>) -> impl Iterator<Item = Region<N>> {
        let mut places = self.grid();
        for (axis, along) in self.axes.iter().enumerate() {
            let ends_before = |start: &isize| start + along.window as isize <= window.start[axis];
            let first = along.starts.partition_point(ends_before);
            let end = along.starts.partition_point(|&start| start < window.end(axis));
            places.start[axis] = first as isize;
            places.size[axis] = end - first;
        }
        (0..places.volume()).map(move |index| self.at(places.position(index)))
    }

    /// A position for each window.
    fn grid(&self) -> Region<N> {
        Region { start: [0; N], size: self.axes.each_ref().map(|axis| axis.starts.len()) }
    }

    fn at(&self, place: [isize; N]) -> Region<N> {
        Region {
            start: from_fn(|axis| self.axes[axis].starts[place[axis] as usize]),
            size: self.axes.each_ref().map(|axis| axis.window),
        }
    }
}

impl AxisWindows {
    fn new(image: usize, window: usize, overlap: f64) -> Self {
        let Some(last) = image.checked_sub(window) else {
            let padding_before = (window - image) / 2;
            return Self { image, window, starts: vec![-(padding_before as isize)] };
        };
        let step = ((window as f64 * (1.0 - overlap)) as usize).max(1);
        // The last window ends with the image, so it may overlap more than the others.
        let starts = (0..last).step_by(step).chain([last]).map(|start| start as isize).collect();
        Self { image, window, starts }
    }

    fn scaled_to(&self, window: usize) -> Self {
        let scaled = |len: usize| (len as u128 * window as u128 / self.window as u128) as usize;
        if self.image >= self.window {
            let starts = self.starts.iter().map(|&start| scaled(start as usize) as isize).collect();
            return Self { image: scaled(self.image), window, starts };
        }
        let scale = window as f64 / self.window as f64;
        let rounded = |len: usize| (len as f64 * scale).round_ties_even() as usize;
        let padding_before = self.starts[0].unsigned_abs();
        let first = rounded(padding_before).min(window - 1);
        let end = rounded(padding_before + self.image).max(first + 1);
        Self { image: end - first, window, starts: vec![-(first as isize)] }
    }
}
