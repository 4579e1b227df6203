//! The extension trait, and one file for each way of implementing it.

#[cfg(feature = "autodiff")]
mod autodiff;
#[cfg(any(feature = "ndarray", feature = "flex"))]
pub(crate) mod cpu;
#[cfg(feature = "cubecl")]
mod cubecl;
mod extension;
#[cfg(feature = "flex")]
mod flex;
#[cfg(feature = "cubecl")]
mod fusion;
#[cfg(any(feature = "ndarray", feature = "flex"))]
pub(crate) mod host;
mod memo;
// Only on Burn 0.21.
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "autodiff")]
mod on_kernels;
#[cfg(any(feature = "ndarray", feature = "flex"))]
mod packed;
// On Burn 0.22: mod routing;
mod runner;
// Only on Burn 0.21.
mod without_kernels;

// Only on Burn 0.21.
pub use extension::{ConvkitAutodiffBackend, ConvkitBackend};

pub(crate) use memo::Memo;
pub(crate) use runner::Runner;
