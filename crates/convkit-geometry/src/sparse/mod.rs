//! Sets of integer sites, and the kernel maps between them.
//!
//! Nothing is hashed. Sites are sorted by batch item and then by each axis in turn, derived sets
//! have their rows in that order, and a map is found by walking two sorted lists.

mod derived;
mod error;
mod grid;
mod keys;
mod links;
mod map;
mod search;
mod sites;
mod voxels;
mod window;

pub use error::SparseError;
pub use grid::{Grid, MAX_AXES, MAX_BATCH_SIZE};
pub use links::{Links, MAX_ROWS, TapBlock, TapLists};
pub use map::{Map, Pool, Scale};
pub use sites::Sites;
pub use voxels::Voxels;
pub use window::{MAX_TAPS, Window};

/// Rows in one parallel task.
const TASK_ROWS: usize = 4096;

/// Enters rayon's pool once for several parallel steps. From outside, each step would put the
/// caller to sleep and wake the workers again.
fn in_pool<T: Send>(rows: usize, steps: impl FnOnce() -> T + Send) -> T {
    if rows > TASK_ROWS { rayon::scope(|_| steps()) } else { steps() }
}
