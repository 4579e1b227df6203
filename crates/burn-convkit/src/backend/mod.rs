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
#[cfg(feature = "cubecl")]
mod matrix_units;
#[cfg(feature = "ndarray")]
mod ndarray;
mod runner;
mod without_kernels;

pub use extension::{ConvkitAutodiffBackend, ConvkitBackend};

#[cfg(feature = "cubecl")]
pub(crate) use crate::operands::Tensors;
pub(crate) use runner::Runner;
