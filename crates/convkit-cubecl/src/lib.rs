//! CubeCL kernels of `burn-convkit`, on dense row-major buffers.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.
//!
//! A [`Plan`] is made from an operator and a [`Context`], without touching a device, and then run.
//! In CubeCL's words, a *unit* is a GPU thread and a *cube* is a workgroup of them.
//!
//! Kernels stay within WebGPU's default limits, use no atomics, and take sizes as arguments, so that a
//! new image size compiles no new shader.

mod activation;
mod activation_alone;
mod affine;
mod allocation;
mod argument;
mod block;
mod cat;
mod channel_sum;
mod column_sums;
mod columns;
mod context;
mod conv;
mod divisor;
mod epilogue;
mod error;
mod glu;
mod gpu;
mod grid;
mod halo;
mod kernel;
mod kernels;
mod levels;
mod map_streams;
mod matrix_units;
mod non_finite;
mod norm;
mod plan;
mod planes;
mod pool;
mod product;
mod resample;
mod row;
mod shares;
mod slide;
mod sparse;
mod split_k;
mod streaming;
mod tap_window;
mod teams;
mod tile;
mod transpose;
mod tuning;
mod types;
mod weight_tiles;
mod wide_divisor;
mod windows;
mod zeros;

pub use context::{Context, Device};
pub use conv::CHOICES;
pub use error::{ShortBuffer, Unsupported};
pub use matrix_units::MatrixUnits;
pub use plan::Plan;
pub use slide::SlideTuning;
pub use tile::{Tile, Tiles};
pub use tuning::Tuning;
