//! Data-parallel training, for any Burn model on any backend.
//!
//! Each process holds the whole model and takes a share of every batch. [`broadcast_weights`] gives
//! all the same start. After each backward pass, [`sum_gradients`] gives all the same gradients, so
//! that their optimisers stay in step.
//!
//! A [`Team`] carries the values. The feature `mpi` adds the module `mpi`, whose team is all the
//! processes that `mpiexec` started.

mod gradients;
#[cfg(feature = "mpi")]
pub mod mpi;
mod team;
mod weights;

pub use gradients::sum_gradients;
pub use team::{Alone, Team};
pub use weights::broadcast_weights;
