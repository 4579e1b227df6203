//! The shape of a resampling.

use super::line::Line;
use crate::error::{Problem, require};
use crate::limits::require_tensor;
use crate::operator::Spec;
use crate::window::{axis_names, require_length, within_limit};

/// A valid resampling. It is always seen with three spatial axes, and missing leading ones have
/// length 1.
#[derive(Clone, Debug)]
pub struct ResampleGeometry {
    /// The batch, if there is one, and the channels.
    leading: Vec<usize>,
    spatial_rank: usize,
    lines: [Line; 3],
}

impl ResampleGeometry {
    /// Of the last `rank` axes of `image`. `line` takes an axis's number among those, its name and
    /// its length.
    pub(super) fn new(
        image: &[usize],
        rank: usize,
        line: impl Fn(usize, &str, usize) -> Result<Line, Problem>,
    ) -> Result<Self, Problem> {
        let (leading, size) = image.split_at(image.len() - rank);
        let mut lines = [Line::ABSENT; 3];
        for (axis, name) in axis_names(rank)?.iter().enumerate() {
            require_length(name, size[axis])?;
            let line = line(axis, name, size[axis])?;
            require!(
                line.output > 0,
                NoOutput,
                "along {name} the input's {} entries would give no output; there must be at least 1",
                line.input
            );
            within_limit("output", name, line.output)?;
            lines[3 - rank + axis] = line;
        }
        let geometry = Self { leading: leading.to_vec(), spatial_rank: rank, lines };
        require_tensor("input", image)?;
        require_tensor("output", &geometry.output_shape())?;
        Ok(geometry)
    }

    /// Batch items times channels.
    pub fn planes(&self) -> usize {
        self.leading.iter().product()
    }

    /// Depth, height and width.
    pub fn lines(&self) -> [Line; 3] {
        self.lines
    }

    /// With the caller's rank.
    pub fn output_shape(&self) -> Vec<usize> {
        self.spec(self.lines.map(|line| line.output)).shape
    }

    /// Of a tensor whose three spatial axes have these lengths.
    pub(super) fn spec(&self, size: [usize; 3]) -> Spec {
        let shape = [&self.leading, &size[3 - self.spatial_rank..]].concat();
        Spec::channels_first(shape, self.spatial_rank)
    }
}
