//! The CPU kernels, on every instruction set that this machine has.
//!
//! Every run here is audited: it panics unless each element of each output is handed to one task and
//! written exactly once.
//!
//! `CONVKIT_GEOMETRIES` sets how many random geometries of each family are tried, and `CONVKIT_SEED`
//! which ones.

mod half_types;
mod many_threads;
mod plans;
mod results;
mod scratch_limit;
mod support;
