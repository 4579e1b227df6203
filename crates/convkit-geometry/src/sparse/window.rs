//! The window of a sparse convolution or pool.

use super::error::SparseErrorKind;
use super::grid::require_per_axis;
use super::{Grid, MAX_AXES, SparseError};
use crate::limits::MAX_AXIS_LENGTH;
use crate::require_sparse;

/// The most taps in a sparse kernel.
pub const MAX_TAPS: usize = 1 << 15;

/// The taps of a sparse convolution or pool, and where its outputs lie.
///
/// By default it follows MinkowskiEngine: the outputs are the inputs floored to the new stride, an
/// odd kernel is centred on its output, and an even one starts there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    kernel: Vec<usize>,
    stride: Vec<usize>,
    dilation: Vec<usize>,
    padding: Option<Vec<(usize, usize)>>,
}

/// Whose rule decides where a sparse window lies, and which sites it gives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SiteRule {
    /// The outputs are the inputs floored to the new stride. There is no padding.
    #[default]
    MinkowskiEngine,
    /// The outputs are those of a padded dense convolution whose window holds an input.
    Spconv,
}

/// Tap `i` of an axis is `first + i * step` from the coarse site, in units of the finest grid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct AxisTaps {
    pub count: usize,
    pub first: i64,
    pub step: i64,
}

/// All that decides which rows of two sets are joined. Unused axes have one tap at 0.
pub(super) type Taps = [AxisTaps; MAX_AXES];

impl AxisTaps {
    pub(super) fn offset(self, tap: usize) -> i64 {
        self.first + tap as i64 * self.step
    }
}

impl Window {
    /// This many taps along each axis, with stride 1 and dilation 1.
    pub fn new(kernel_size: impl Into<Vec<usize>>) -> Self {
        let kernel = kernel_size.into();
        Self {
            stride: vec![1; kernel.len()],
            dilation: vec![1; kernel.len()],
            padding: None,
            kernel,
        }
    }

    /// Sets how much coarser the output's grid is than the input's, or finer if transposed.
    #[must_use]
    pub fn with_stride(mut self, stride: impl Into<Vec<usize>>) -> Self {
        self.stride = stride.into();
        self
    }

    /// Sets the steps of the finer grid between neighbouring taps.
    #[must_use]
    pub fn with_dilation(mut self, dilation: impl Into<Vec<usize>>) -> Self {
        self.dilation = dilation.into();
        self
    }

    /// Follows spconv's `SparseConv` instead: the outputs are those of a dense convolution with this
    /// padding before and after each axis whose window holds an input. The grid needs a shape.
    #[must_use]
    pub fn with_padding(mut self, padding: impl Into<Vec<(usize, usize)>>) -> Self {
        self.padding = Some(padding.into());
        self
    }

    /// Sets the [`SiteRule`]. spconv's starts with no padding, and MinkowskiEngine's drops any.
    #[must_use]
    pub fn with_rule(mut self, rule: SiteRule) -> Self {
        self.padding = match rule {
            SiteRule::MinkowskiEngine => None,
            SiteRule::Spconv => self.padding.or_else(|| Some(vec![(0, 0); self.kernel.len()])),
        };
        self
    }

    /// The rule that it follows. [`Self::with_padding`] selects spconv's.
    #[must_use]
    pub fn rule(&self) -> SiteRule {
        if self.is_padded() { SiteRule::Spconv } else { SiteRule::MinkowskiEngine }
    }

    pub(crate) fn kernel_size(&self) -> &[usize] {
        &self.kernel
    }

    /// Checks the window by itself, and returns its number of taps.
    pub(crate) fn tap_count(&self) -> Result<usize, SparseError> {
        let axes = self.kernel.len();
        require_sparse!(
            (1..=MAX_AXES).contains(&axes),
            InvalidOption,
            "the kernel size is {:?}; it must have 1 to {MAX_AXES} axes",
            self.kernel
        );
        for (name, values) in
            [("kernel size", &self.kernel), ("stride", &self.stride), ("dilation", &self.dilation)]
        {
            require_per_axis(name, values, axes)?;
        }
        if let Some(padding) = &self.padding {
            let fits = padding.len() == axes
                && padding.iter().all(|&(before, after)| before.max(after) <= MAX_AXIS_LENGTH);
            require_sparse!(
                fits,
                InvalidOption,
                "the padding is {padding:?}; it must have {axes} pairs, each up to {MAX_AXIS_LENGTH}"
            );
        }
        let taps = self.kernel.iter().fold(1usize, |taps, &size| taps.saturating_mul(size));
        require_sparse!(
            taps <= MAX_TAPS,
            PastLimit,
            "the kernel size {:?} has more than the limit of {MAX_TAPS} taps",
            self.kernel
        );
        Ok(taps)
    }

    /// Whether it has one tap and stride 1.
    pub(crate) fn is_pointwise(&self) -> bool {
        self.kernel.iter().chain(&self.stride).all(|&size| size == 1)
    }

    /// As a pool sees it: where the kernel equals the stride, the window is the output's own cell.
    fn is_cell(&self) -> bool {
        self.padding.is_none() && self.kernel == self.stride
    }

    pub(super) fn stride(&self) -> &[usize] {
        &self.stride
    }

    pub(super) fn is_padded(&self) -> bool {
        self.padding.is_some()
    }

    pub(super) fn check(&self, grid: &Grid) -> Result<(), SparseError> {
        self.tap_count()?;
        require_sparse!(
            self.kernel.len() == grid.axes(),
            Mismatch,
            "the kernel size is {:?}, but the sites have {} axes",
            self.kernel,
            grid.axes()
        );
        Ok(())
    }

    pub(super) fn taps(&self, fine: &Grid, pooling: bool) -> Result<Taps, SparseError> {
        self.check(fine)?;
        let cell = pooling && self.is_cell();
        let mut taps = [AxisTaps { count: 1, first: 0, step: 1 }; MAX_AXES];
        for (axis, (&count, &spacing)) in self.kernel.iter().zip(fine.stride()).enumerate() {
            let dilation = if cell || count == 1 { 1 } else { self.dilation[axis] };
            let before = match &self.padding {
                Some(padding) => padding[axis].0,
                None if cell || count % 2 == 0 => 0,
                None => (count / 2).saturating_mul(dilation),
            };
            let reach = (count - 1).saturating_mul(dilation).max(before).saturating_mul(spacing);
            require_sparse!(
                reach <= MAX_AXIS_LENGTH,
                PastLimit,
                "on axis {axis} the window reaches further than the limit of {MAX_AXIS_LENGTH}"
            );
            taps[axis] = AxisTaps {
                count,
                first: -((before * spacing) as i64),
                step: (dilation * spacing) as i64,
            };
        }
        Ok(taps)
    }

    /// The grid of the outputs over `fine`.
    pub(super) fn coarser(&self, fine: &Grid) -> Result<Grid, SparseError> {
        self.check(fine)?;
        let stride = fine
            .stride()
            .iter()
            .zip(&self.stride)
            .map(|(&spacing, &stride)| spacing.saturating_mul(stride))
            .collect();
        let shape = match (fine.shape(), &self.padding) {
            (None, None) => None,
            (Some(shape), None) => Some(
                shape.iter().zip(&self.stride).map(|(len, &stride)| len.div_ceil(stride)).collect(),
            ),
            (None, Some(_)) => {
                return Err(SparseError::new(
                    SparseErrorKind::InvalidOption,
                    None,
                    "a window with padding needs a bounded grid; give one with `Grid::with_shape`",
                ));
            }
            (Some(shape), Some(padding)) => {
                let length = |axis: usize| {
                    let padding = crate::Padding::Explicit(padding[axis].0, padding[axis].1);
                    let window = crate::Window {
                        stride: self.stride[axis],
                        dilation: self.dilation[axis],
                        padding,
                    };
                    window
                        .slide(&format!("axis {axis}"), self.kernel[axis], shape[axis])
                        .map(|axis| axis.output)
                };
                Some(
                    (0..shape.len())
                        .map(length)
                        .collect::<Result<_, _>>()
                        .map_err(SparseError::from_problem)?,
                )
            }
        };
        fine.resampled(stride, shape)
    }

    /// The tensor stride of a transposed operator's outputs over `coarse`.
    pub(super) fn finer_stride(&self, coarse: &Grid) -> Result<Vec<usize>, SparseError> {
        self.check(coarse)?;
        let pairs = || coarse.stride().iter().zip(&self.stride);
        let divides = pairs().all(|(spacing, &stride)| spacing.is_multiple_of(stride));
        require_sparse!(
            divides,
            Mismatch,
            "the tensor stride {:?} cannot be divided by the stride {:?}",
            coarse.stride(),
            self.stride
        );
        Ok(pairs().map(|(spacing, stride)| spacing / stride).collect())
    }
}
