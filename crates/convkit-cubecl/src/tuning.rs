//! The block sizes and memory budgets of all the kernels.

use crate::slide::SlideTuning;
use crate::tile::Tiles;

/// What a benchmark may vary. Every number must be at least 1.
///
/// The default is the same on every device, so that sums are split the same way everywhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Cubes that keep a large GPU busy. With fewer, sums are split.
    pub busy_cubes: usize,
    /// The most partial sums that split-K keeps.
    pub split_k_sums: usize,
    /// The fewest loop steps in a split. Fewer do not pay for a cube's set-up.
    pub split_k_fewest_steps: usize,
    /// The most terms of one unit, where the partial sums' memory allows. This saves registers, and
    /// stays clear of drivers that cap shader loops. Accuracy does not depend on it.
    pub split_k_unit_terms: usize,
    /// Of the tiled product.
    pub tiles: Tiles,
    /// A product with no more rows than this in a group is narrow: a tile would share nothing.
    pub narrow_rows: usize,
    /// The most taps along an axis that a narrow product unrolls.
    pub narrow_patch_side: usize,
    /// The fewest terms in one of its steps, so that a short sum stays in one launch.
    pub narrow_step_terms: usize,
    /// Both transformed images of one round of Winograd tiles.
    pub winograd_round_bytes: usize,
    /// Of depthwise and row convolutions.
    pub slide: SlideTuning,
    /// Planes that a unit folds together, which share all the index arithmetic.
    pub fold_planes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            busy_cubes: 512,
            split_k_sums: 4 << 20,
            split_k_fewest_steps: 12,
            split_k_unit_terms: 8192,
            tiles: Tiles::default(),
            narrow_rows: 4,
            narrow_patch_side: 5,
            narrow_step_terms: 64,
            winograd_round_bytes: 44 << 20,
            slide: SlideTuning::default(),
            fold_planes: 4,
        }
    }
}
