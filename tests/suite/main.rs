//! Tests of the public API. Those that take a backend run on each; `-- --ignored` runs wgpu's.

#![recursion_limit = "256"]

#[macro_use]
mod support;
mod any_op;
mod heap;
mod plans;

mod activations;
mod cat;
mod checkpoints;
mod columns;
mod conformance;
mod conv_layers;
mod drop_in;
mod effects;
mod empty;
mod error_kinds;
mod errors;
mod faults;
mod fused;
mod gradients;
mod guarantees;
mod kernels_run;
mod limits;
mod lower_ranks;
mod memory;
mod norm;
mod packed_weights;
mod parallel;
mod pool;
mod resample;
mod row;
mod several_devices;
mod sparse;
mod sparse_errors;
mod sparse_networks;
mod stored;
mod streams;
mod tiled;
mod winograd;
