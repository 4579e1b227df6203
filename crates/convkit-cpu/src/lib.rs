//! CPU kernels of `burn-convkit`, on dense row-major slices.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.
//!
//! A call has three steps. [`Plan::new`] picks a kernel and its block sizes from the shapes and a
//! [`Context`]. [`Plan::pack`] reorders the weights for that kernel. [`Packed::run`] computes.
//!
//! Results have the same bits for any number of threads: how a sum is split depends on the shape
//! alone, and threads only decide who computes which part.

mod activation;
mod allocator;
mod cat;
mod channel_sum;
mod columns;
mod context;
mod conv;
mod copy;
mod effects;
mod fetch_queue;
mod finish;
mod float;
mod glu;
mod half_copies;
mod half_types;
mod helpers;
mod index;
mod kept_weights;
mod kernel;
mod long_sums;
mod microkernel;
mod narrowing;
mod norm;
mod operators;
mod output;
mod parallel;
mod parts;
mod permutes;
mod pieces;
mod plan;
mod pool;
mod prefetch;
mod resample;
mod row;
mod scratch;
mod scratch_pool;
mod simd;
mod sparse;
mod special;
mod split_sum;
mod storage;
pub mod strided;
mod transpose;
pub mod tuning;
mod unroll;
mod widening;
mod windows;

pub use allocator::keep_freed_memory;
pub use context::Context;
pub use conv::{CHOICES, cost_terms};
pub use effects::Effect;
pub use float::Float;
pub use half_types::HalfType;
pub use kept_weights::{WeightMemory, kept_weight};
pub use parallel::Sharing;
pub use plan::{Element, Packed, Plan, Unsupported, reads_half_types, run};
pub use pool::{add_at_positions, positions_of_taps};
pub use simd::Isa;
pub use storage::{Storage, Stored, Values};

/// Frees all that the kernels keep between calls, except what a layer holds.
pub fn release_scratch() {
    // Packed weights go back to the pool when they are dropped.
    kept_weights::release_kept_weights();
    scratch_pool::release_scratch();
}
