//! The block sizes of the sliding kernels.

/// What a benchmark may vary. Every number must be at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlideTuning {
    /// Outputs of one unit of a row convolution, which share each load of a weight.
    pub row_outputs: usize,
    /// The most taps whose gradients such a unit keeps in registers.
    pub row_taps: usize,
}

impl Default for SlideTuning {
    fn default() -> Self {
        Self { row_outputs: 4, row_taps: 16 }
    }
}
