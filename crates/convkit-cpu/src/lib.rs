//! CPU kernels of `burn-convkit`, on dense row-major slices.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.
//!
//! Results have the same bits for any number of threads: how a sum is split depends on the shape
//! alone, and threads only decide who computes which part.

mod activation;
mod allocator;
mod channel_sum;
mod columns;
pub mod conv;
mod element;
mod index;
mod long_sums;
mod microkernel;
mod norm;
mod output;
mod parallel;
mod parts;
mod row;
mod rows;
mod scratch;
mod simd;
mod sparse;
mod transpose;

pub use allocator::keep_freed_memory;
pub use element::Element;
pub use simd::Isa;
