//! Sets of integer sites, the kernel maps between them, and the operators that follow those.
//!
//! Nothing is hashed. Sites are sorted by batch item and then by each axis in turn, derived sets
//! have their rows in that order, and a map is found by walking two sorted lists.

mod conv;
mod derived;
mod error;
mod grid;
mod keys;
mod links;
mod list;
mod map;
mod outputs;
mod pool;
mod search;
mod sites;
mod tasks;
mod voxels;
mod window;

pub use conv::{SparseConv, SparseConvInputs, SparseConvSaved, SparseGeometry, SparseWeightGrad};
pub use error::{SparseError, SparseErrorKind, sparse_error};
pub use grid::{Grid, MAX_AXES, MAX_BATCH_SIZE};
pub use links::{Links, MAX_ROWS, TapBlock, TapLists};
pub use map::Map;
pub use pool::{PoolGeometry, Scale, SparseMax, SparseMaxGrad, SparseSum};
pub use sites::Sites;
pub use voxels::Voxels;
pub use window::{MAX_TAPS, SiteRule, Window};
