//! CubeCL kernels of `burn-convkit`, on dense row-major buffers.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.
//!
//! Kernels stay within WebGPU's default limits, use no atomics, and take sizes
//! as arguments, so a new image size compiles no new shader.

mod activation;
mod argument;
mod channel_sum;
mod columns;
mod conv;
mod gpu;
mod grid;
mod norm;
mod op;
mod product;
mod row;
mod shares;
mod sparse;
mod transpose;

pub use conv::cost::fastest as fastest_conv;
pub use gpu::{Gpu, GpuError};
