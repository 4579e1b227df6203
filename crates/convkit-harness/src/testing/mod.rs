//! Runs an example in its tests.

// Only on Burn 0.21.
#[cfg(feature = "mpi")]
pub mod mpi;
mod program;
mod stopping;

pub use program::*;
pub use stopping::{assert_resumes_exactly, wait_for_checkpoint};
