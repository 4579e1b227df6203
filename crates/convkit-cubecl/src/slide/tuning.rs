//! The block sizes of the sliding kernels.

/// What a benchmark may vary. Every number must be at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SlideTuning {
    /// The shared memory of a cube, up to 64 KB. WebGPU's default limit is 16 KB.
    pub shared_bytes: usize,
    /// Channels, or phases of a dilation, that a box takes first where they are neighbours in memory.
    pub lanes: usize,
    /// A box with fewer multiply-adds is not made smaller for the sake of more cubes.
    pub fewest_products: usize,
}

impl Default for SlideTuning {
    fn default() -> Self {
        Self { shared_bytes: 16 << 10, lanes: 16, fewest_products: 32 << 10 }
    }
}
