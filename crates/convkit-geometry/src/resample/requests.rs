//! The resamplings that callers ask for, and what is checked of each.

use super::geometry::ResampleGeometry;
use super::line::{InterpolateMode, Line, PaddingMode, Sampling};
use crate::error::{Problem, ShapeError, require};
use crate::pool::PoolRequest;
use crate::sliding::require_image;

/// The size that a resize is to give, with an entry for each spatial axis.
#[derive(Clone, Debug)]
pub enum Target {
    /// These lengths.
    Size(Vec<usize>),
    /// The input's lengths times these, rounded down. Positions follow the scale itself.
    Scale(Vec<f64>),
    /// The same lengths, which then decide the positions.
    RoundedScale(Vec<f64>),
}

/// The options of a resize, not yet validated.
#[derive(Clone, Debug)]
pub struct ResizeRequest {
    /// The size of the result.
    pub target: Target,
    /// How values are found.
    pub mode: InterpolateMode,
    /// Whether a linear resize keeps the first and the last entry of each axis in place.
    pub align_corners: bool,
}

impl ResizeRequest {
    /// The resize of an image of this shape.
    pub fn geometry(&self, image: &[usize]) -> Result<ResampleGeometry, ShapeError> {
        let rank = match &self.target {
            Target::Size(size) => size.len(),
            Target::Scale(scale) | Target::RoundedScale(scale) => scale.len(),
        };
        let line = |axis, name: &str, input| self.line(axis, name, input);
        of_image(image, rank, line).map_err(|problem| problem.of("resize"))
    }

    fn line(&self, axis: usize, name: &str, input: usize) -> Result<Line, Problem> {
        let Self { mode, align_corners, .. } = *self;
        let (output, scale) = match &self.target {
            Target::Size(size) => (size[axis], None),
            Target::Scale(scale) => scaled(name, input, scale[axis])?,
            Target::RoundedScale(scale) => (scaled(name, input, scale[axis])?.0, None),
        };
        // PyTorch copies an axis that a linear resize leaves as long as it was.
        let scale = scale.filter(|_| mode != InterpolateMode::Linear || output != input);
        Ok(Line { input, output, sampling: Sampling::Resize { mode, align_corners, scale } })
    }
}

/// The length of the output, and the scale if the lengths do not give it. As in PyTorch, positions
/// follow the caller's scale even where the length was rounded.
fn scaled(name: &str, input: usize, scale: f64) -> Result<(usize, Option<f64>), Problem> {
    require!(
        scale > 0.0 && scale.is_finite(),
        InvalidOption,
        "the scale along {name} is {scale}; it must be finite and above 0"
    );
    let exact = input as f64 * scale;
    Ok((exact as usize, (exact.fract() != 0.0).then_some(scale)))
}

/// The average pool of an image of this shape. The windows must not be dilated.
pub fn average(
    request: &PoolRequest,
    counts_padding: bool,
    image: &[usize],
) -> Result<ResampleGeometry, ShapeError> {
    let rank = request.windows.len();
    let axes = request.geometry(image)?.axes();
    let line = |axis: usize, _: &str, input| {
        let window = request.windows[axis];
        let kernel = request.kernel[axis];
        let padding = window.amounts(kernel, input);
        let sampling = Sampling::Average { kernel, stride: window.stride, padding, counts_padding };
        Ok(Line { input, output: axes[3 - rank + axis].output, sampling })
    };
    of_image(image, rank, line).map_err(|problem| problem.of(request.operator))
}

/// The average pool that gives an image of this shape the spatial `size`.
pub fn adaptive_average(size: &[usize], image: &[usize]) -> Result<ResampleGeometry, ShapeError> {
    let line = |axis: usize, _: &str, input| {
        Ok(Line { input, output: size[axis], sampling: Sampling::Adaptive })
    };
    of_image(image, size.len(), line).map_err(|problem| problem.of("adaptive_avg_pool"))
}

/// The padding of the last axes of `image`, which has at least one more, by these `amounts`.
pub fn pad(
    mode: PaddingMode,
    amounts: &[(usize, usize)],
    image: &[usize],
) -> Result<ResampleGeometry, Problem> {
    let line = |axis: usize, name: &str, input: usize| {
        let (before, after) = amounts[axis];
        let most = match mode {
            PaddingMode::Reflect => input - 1,
            PaddingMode::Circular => input,
            PaddingMode::Zeros | PaddingMode::Replicate => usize::MAX,
        };
        require!(
            before.max(after) <= most,
            InvalidOption,
            "along {name} the padding is {before} before and {after} after an input of {input}; \
             in the mode {mode:?} it must be at most {most}"
        );
        let output = input.saturating_add(before).saturating_add(after);
        Ok(Line { input, output, sampling: Sampling::Pad { mode, before } })
    };
    ResampleGeometry::new(image, amounts.len(), line)
}

fn of_image(
    image: &[usize],
    rank: usize,
    line: impl Fn(usize, &str, usize) -> Result<Line, Problem>,
) -> Result<ResampleGeometry, Problem> {
    require_image(image, rank)?;
    ResampleGeometry::new(image, rank, line)
}
