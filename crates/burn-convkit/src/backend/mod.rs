//! The extension trait, and one file for each way of implementing it.

#[cfg(feature = "autodiff")]
mod autodiff;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod cpu;
#[cfg(feature = "cubecl")]
mod cubecl;
mod extension;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cubecl")]
mod fusion;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod host;
mod memo;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod packed;
mod runner;
mod without_kernels;

pub use extension::{ConvkitAutodiffBackend, ConvkitBackend};

pub(crate) use memo::Memo;
pub(crate) use runner::Runner;
