//! The space that sites lie in.

use super::SparseError;
use super::links::require_countable;
use crate::limits::MAX_AXIS_LENGTH;
use crate::require_sparse;

/// The most spatial axes.
pub const MAX_AXES: usize = 4;
/// The most items in a batch.
pub const MAX_BATCH_SIZE: usize = 1 << 24;

/// The space that a set of sites lies in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grid {
    axes: usize,
    batch_size: Option<usize>,
    stride: Vec<usize>,
    shape: Option<Vec<usize>>,
}

impl Grid {
    /// An unbounded grid of 1 to 4 spatial axes, with stride 1.
    pub fn new(axes: usize) -> Self {
        Self { axes, batch_size: None, stride: vec![1; axes.min(MAX_AXES)], shape: None }
    }

    /// Sets the number of batch items, so that the last ones may be empty. By default it is one more
    /// than the highest batch index.
    #[must_use]
    pub fn with_batch_size(mut self, batch_size: usize) -> Self {
        self.batch_size = Some(batch_size);
        self
    }

    /// Sets the tensor stride: the spacing of each axis, which every coordinate is a multiple of.
    #[must_use]
    pub fn with_stride(mut self, stride: impl Into<Vec<usize>>) -> Self {
        self.stride = stride.into();
        self
    }

    /// Bounds each axis to this many steps of the stride from 0, as spconv's `spatial_shape` does.
    #[must_use]
    pub fn with_shape(mut self, shape: impl Into<Vec<usize>>) -> Self {
        self.shape = Some(shape.into());
        self
    }

    /// The number of spatial axes.
    pub fn axes(&self) -> usize {
        self.axes
    }

    /// The spacing of each axis.
    pub fn stride(&self) -> &[usize] {
        &self.stride
    }

    /// The length of each axis in steps of the stride, if the grid is bounded.
    pub fn shape(&self) -> Option<&[usize]> {
        self.shape.as_deref()
    }

    pub(super) fn batch_size(&self) -> usize {
        self.batch_size.unwrap_or(0)
    }

    /// The same batch on another lattice.
    pub(super) fn resampled(
        &self,
        stride: Vec<usize>,
        shape: Option<Vec<usize>>,
    ) -> Result<Self, SparseError> {
        let grid = Self { stride, shape, ..*self };
        grid.check().map(|()| grid)
    }

    pub(super) fn check(&self) -> Result<(), SparseError> {
        let axes = self.axes;
        require_sparse!(
            (1..=MAX_AXES).contains(&axes),
            InvalidOption,
            "a grid has 1 to {MAX_AXES} spatial axes, not {axes}"
        );
        require_sparse!(
            self.batch_size() <= MAX_BATCH_SIZE,
            PastLimit,
            "the batch size {} is over the limit of {MAX_BATCH_SIZE}",
            self.batch_size()
        );
        require_per_axis("tensor stride", &self.stride, axes)?;
        self.shape().map_or(Ok(()), |shape| require_per_axis("shape", shape, axes))
    }

    /// Checks rows of a batch index and coordinates, and settles the batch size.
    pub(super) fn admit<T: Copy + Into<i64>>(
        mut self,
        rows: &[T],
    ) -> Result<(Self, Vec<i32>), SparseError> {
        self.check()?;
        let width = 1 + self.axes;
        let items = self.batch_size.unwrap_or(MAX_BATCH_SIZE);
        require_sparse!(
            rows.len().is_multiple_of(width),
            Mismatch,
            "{} numbers are not whole rows of a batch index and {} coordinates",
            rows.len(),
            self.axes
        );
        require_countable("rows", rows.len() / width)?;

        let mut admitted = Vec::with_capacity(rows.len());
        let mut highest = -1;
        for (row, site) in rows.chunks_exact(width).enumerate() {
            let item: i64 = site[0].into();
            require_sparse!(
                (0..items as i64).contains(&item),
                InvalidSite at row, "row {row} has the batch index {item}; it must be at least 0 and below {items}"
            );
            highest = highest.max(item);
            admitted.push(item as i32);
            for (axis, &value) in site[1..].iter().enumerate() {
                let value: i64 = value.into();
                let stride = self.stride[axis] as i64;
                require_sparse!(
                    i32::try_from(value).is_ok(),
                    InvalidSite at row, "row {row} has the coordinate {value} on axis {axis}, outside the range of i32"
                );
                require_sparse!(
                    stride == 1 || value % stride == 0,
                    InvalidSite at row, "row {row} has the coordinate {value} on axis {axis}, not a multiple of the tensor stride {stride}"
                );
                if let Some(shape) = &self.shape {
                    let end = shape[axis] as i64 * stride;
                    require_sparse!(
                        (0..end).contains(&value),
                        InvalidSite at row, "row {row} has the coordinate {value} on axis {axis}, outside the shape's 0..{end}"
                    );
                }
                admitted.push(value as i32);
            }
        }
        self.batch_size.get_or_insert((highest + 1) as usize);
        Ok((self, admitted))
    }
}

pub(super) fn require_per_axis(
    name: &str,
    values: &[usize],
    axes: usize,
) -> Result<(), SparseError> {
    require_sparse!(
        values.len() == axes,
        InvalidOption,
        "the {name} is {values:?}; it must have one entry for each of {axes} axes"
    );
    let allowed = 1..=MAX_AXIS_LENGTH;
    require_sparse!(
        values.iter().all(|value| allowed.contains(value)),
        InvalidOption,
        "the {name} is {values:?}; each entry must be from 1 to {MAX_AXIS_LENGTH}"
    );
    Ok(())
}
