//! CubeCL kernels of `burn-convkit`, on dense row-major buffers.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.
//!
//! Kernels stay within WebGPU's default limits, use no atomics, and take sizes as arguments. A new
//! image size compiles a new shader only where it gives a sum another number of levels.

mod activation;
mod argument;
mod channel_sum;
mod columns;
mod conv;
mod gpu;
mod grid;
mod levels;
mod matrix_units;
mod moments;
mod non_finite;
mod norm;
mod op;
mod product;
mod row;
mod shares;
mod sparse;
mod transpose;

pub use conv::cost::fastest as fastest_conv;
pub use gpu::{Gpu, GpuError};
pub use matrix_units::{Declined, MatrixUnits};
