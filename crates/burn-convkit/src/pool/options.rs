//! Options of the dense pools.

use convkit_geometry::ShapeError;
use convkit_geometry::pool::PoolRequest;

use crate::sliding::{Sliding, sliding_builders};

/// Options of a max pool over `N` spatial axes, from 1 to 3.
///
/// Each axis has `(before + size + after - dilation * (kernel_size - 1) - 1) / stride + 1` outputs.
/// Its padding is not zeros: it never wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MaxPoolOptions<const N: usize> {
    kernel_size: [usize; N],
    sliding: Sliding<N>,
    ceil_mode: bool,
}

impl<const N: usize> MaxPoolOptions<N> {
    /// Windows of this size that do not overlap, with dilation 1 and no padding.
    pub fn new(kernel_size: [usize; N]) -> Self {
        let sliding = Sliding { stride: kernel_size, ..Sliding::default() };
        Self { kernel_size, sliding, ceil_mode: false }
    }

    sliding_builders!();

    /// Rounds the number of outputs up, so that the last window may overhang. As in PyTorch, that
    /// window is dropped if it would start after the input's end.
    #[must_use]
    pub fn with_ceil_mode(self, ceil_mode: bool) -> Self {
        Self { ceil_mode, ..self }
    }

    /// The shape of the result, for an input of this shape.
    ///
    /// # Errors
    ///
    /// With the message that the operator would panic with.
    pub fn output_shape<const D: usize>(
        &self,
        input: [usize; D],
    ) -> Result<[usize; D], ShapeError> {
        let shape = self.request().output_shape(&input)?;
        Ok(std::array::from_fn(|axis| shape[axis]))
    }

    pub(crate) fn request(&self) -> PoolRequest {
        PoolRequest {
            operator: "max_pool",
            kernel: self.kernel_size.into(),
            windows: self.sliding.windows(),
            ceil_mode: self.ceil_mode,
        }
    }
}
