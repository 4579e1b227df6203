//! The taps that one stage multiplies, and the patch of an image that they read.

use convkit_geometry::Axis;

/// How a filter moves along one axis of the image that it reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Filter {
    /// A window's taps must divide this.
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
}

impl Filter {
    pub(crate) const POINT: Self = Self { taps: 1, stride: 1, dilation: 1 };
}

/// One axis of a window. Its patch holds every `step`th entry of the image: no more than it must.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub taps: usize,
    pub step: usize,
    /// Entries of the patch from one result to the next.
    pub stride: usize,
    /// The same from one tap to the next.
    pub dilation: usize,
}

impl Span {
    fn new(filter: Filter, taps: usize) -> Self {
        if taps == 1 {
            return Self { taps, step: filter.stride, stride: 1, dilation: 0 };
        }
        let axis = Axis { stride: filter.stride, dilation: filter.dilation, ..Axis::identity(1) };
        let [stride, dilation] = axis.tap_and_output_steps();
        Self { taps, step: filter.stride / stride, stride, dilation }
    }

    /// Entries of the patch that so many `results` read.
    pub(crate) fn reach(self, results: usize) -> usize {
        (results - 1) * self.stride + (self.taps - 1) * self.dilation + 1
    }

    /// The most results that so many `entries` serve.
    pub(crate) fn results_within(self, entries: usize) -> usize {
        entries.checked_sub(self.reach(1)).map_or(0, |spare| spare / self.stride + 1)
    }
}

/// Some of a kernel's taps along the last two axes. Windows of one size tile the kernel exactly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Window {
    pub y: Span,
    pub x: Span,
}

impl Window {
    /// Those of up to `most_taps` that are worth trying. The last has one tap.
    pub(crate) fn candidates([y, x]: [Filter; 2], most_taps: usize) -> Vec<Self> {
        /// No patch with a larger step between its results or taps would fit.
        const MOST_STEP: usize = 1 << 10;
        let lengths = |filter: Filter, most: usize| {
            let most = if filter.stride.max(filter.dilation) > MOST_STEP { 1 } else { most };
            (1..=most.min(filter.taps)).rev().filter(move |&taps| filter.taps.is_multiple_of(taps))
        };
        let window = |height, width| Self { y: Span::new(y, height), x: Span::new(x, width) };
        let widest = lengths(x, most_taps).next().expect("one tap divides any");
        let planes = lengths(y, most_taps / widest).filter(|&height| height > 1);
        let planes = planes.take(2).map(|height| window(height, widest));
        planes.chain(lengths(x, most_taps).map(|width| window(1, width))).collect()
    }

    pub(crate) fn taps(self) -> usize {
        self.y.taps * self.x.taps
    }

    /// Positions of the patch under a box of results.
    pub(crate) fn patch_len(self, [height, width]: [usize; 2]) -> usize {
        self.y.reach(height) * self.x.reach(width)
    }
}
