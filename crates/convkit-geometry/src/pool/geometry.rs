//! The windows of a pool.

use crate::error::{Problem, ShapeError, ShapeErrorKind};
use crate::limits::require_tensor;
use crate::sliding::{SlidingWindows, require_windows};
use crate::window::{Axis, Padding, Window};

/// The options of a pool, not yet validated.
#[derive(Clone, Debug)]
pub struct PoolRequest {
    /// What errors start with.
    pub operator: &'static str,
    /// Taps along each of one to three spatial axes.
    pub kernel: Vec<usize>,
    /// One for each axis.
    pub windows: Vec<Window>,
    /// Whether the last window of an axis may overhang its padding.
    pub ceil_mode: bool,
}

impl PoolRequest {
    /// Checks everything that is known before there is an image.
    pub fn check_windows(&self) -> Result<(), ShapeError> {
        require_windows(&self.kernel, &self.windows).map_err(|problem| problem.of(self.operator))
    }

    /// The windows over an image of this shape.
    pub fn geometry(&self, image: &[usize]) -> Result<SlidingWindows, ShapeError> {
        self.of_image(image).map_err(|problem| problem.of(self.operator))
    }

    /// The shape of the result, for an image of this shape.
    pub fn output_shape(&self, image: &[usize]) -> Result<Vec<usize>, ShapeError> {
        Ok(self.geometry(image)?.shape(|axis| axis.output))
    }

    fn of_image(&self, image: &[usize]) -> Result<SlidingWindows, Problem> {
        let slide = if self.ceil_mode { slide_and_round_up } else { Window::slide };
        let geometry = SlidingWindows::new(image, &self.kernel, &self.windows, slide)?;
        require_tensor("output", &geometry.shape(|axis| axis.output))?;
        Ok(geometry)
    }
}

/// PyTorch's rule: a last window that overhangs is kept, unless it starts after the input's end.
fn slide_and_round_up(
    window: &Window,
    name: &str,
    kernel: usize,
    input: usize,
) -> Result<Axis, Problem> {
    let Padding::Explicit(before, after) = window.padding else {
        // `Same` rounds up already.
        return window.slide(name, kernel, input);
    };
    let padding = Padding::Explicit(before, after.saturating_add(window.stride - 1));
    let overhanging = Window { padding, ..*window };
    match overhanging.slide(name, kernel, input) {
        Ok(axis) if (axis.output - 1) * axis.stride >= before + input => {
            Ok(Axis { output: axis.output - 1, ..axis })
        }
        // The message should give the caller's padding.
        Err(problem) if problem.kind == ShapeErrorKind::NoOutput => {
            window.slide(name, kernel, input)
        }
        result => result,
    }
}
