//! The block sizes and memory budgets of all the kernels.

use crate::slide::SlideTuning;
use crate::tile::Tiles;

/// What a benchmark may vary. Every number must be at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tuning {
    /// Cubes that keep a large GPU busy. With fewer, sums are split.
    pub busy_cubes: usize,
    /// The same for the halo and sparse products, norms and pools: two for each multiprocessor.
    pub full_cubes: usize,
    /// The most partial sums that split-K keeps.
    pub split_k_sums: usize,
    /// The same for the products that keep whole tiles of them, in bytes.
    pub split_k_bytes: usize,
    /// The fewest terms in a split of those.
    pub split_k_fewest_terms: usize,
    /// The fewest loop steps in a split. Fewer do not pay for a cube's set-up.
    pub split_k_fewest_steps: usize,
    /// The most terms of one unit, where the partial sums' memory allows. This saves registers, and
    /// stays clear of drivers that cap shader loops. Accuracy does not depend on it.
    pub split_k_unit_terms: usize,
    /// Of the tiled product.
    pub tiles: Tiles,
    /// Both transformed images of one round of Winograd tiles.
    pub winograd_round_bytes: usize,
    /// Of depthwise and row convolutions.
    pub slide: SlideTuning,
    /// The most planes that a unit folds, pools or resizes together. They share the index arithmetic.
    pub unit_planes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            busy_cubes: 512,
            full_cubes: 264,
            split_k_sums: 4 << 20,
            split_k_bytes: 48 << 20,
            split_k_fewest_terms: 128,
            split_k_fewest_steps: 12,
            split_k_unit_terms: 8192,
            tiles: Tiles::default(),
            winograd_round_bytes: 44 << 20,
            slide: SlideTuning::default(),
            unit_planes: 4,
        }
    }
}
