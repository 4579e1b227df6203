//! Vector operations, on each instruction set.

#![allow(unsafe_code)]

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[macro_use]
mod intrinsics;
pub(crate) mod isa;
#[cfg(target_arch = "aarch64")]
mod neon;
pub(crate) mod portable;
mod vectors;
#[cfg(target_arch = "x86_64")]
mod x86;

pub use isa::Isa;
pub(crate) use isa::with_simd;
pub(crate) use vectors::{Simd, Square};
