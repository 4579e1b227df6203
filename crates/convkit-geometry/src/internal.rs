//! What `burn-convkit` needs of the types that it re-exports. As methods, its users would get them too.

#![allow(missing_docs, reason = "each is the method of the same name")]

use crate::error::Problem;
use crate::sparse::{Map, Sites, SparseError, Voxels, Window};

pub fn from_problem(problem: Problem) -> SparseError {
    SparseError::from_problem(problem)
}

macro_rules! functions {
    ($($name:ident($this:ident: $type:ty $(, $argument:ident: $argument_type:ty)*) -> $result:ty;)+) => {$(
        pub fn $name($this: $type $(, $argument: $argument_type)*) -> $result {
            $this.$name($($argument),*)
        }
    )+};
}

functions! {
    down(sites: &Sites, window: &Window, target: Option<&Sites>, pooling: bool) -> Result<(Sites, Map), SparseError>;
    up(sites: &Sites, window: &Window, target: Option<&Sites>, pooling: bool) -> Result<(Sites, Map), SparseError>;
    require_same(sites: &Sites, other: &Sites) -> Result<(), SparseError>;
    pruned(sites: &Sites, keep: &[bool]) -> Result<(Sites, Map), SparseError>;
    item_sizes(sites: &Sites) -> Vec<usize>;
    levels_to_items(sites: &Sites) -> &[Map];
    tap_count(window: &Window) -> Result<usize, SparseError>;
    kernel_size(window: &Window) -> &[usize];
    is_pointwise(window: &Window) -> bool;
    points_to_sites(voxels: &Voxels) -> &Map;
}
