//! Tests of the public API. Those that take a backend run on each; wgpu needs `--features wgpu`.

#![recursion_limit = "256"]

#[macro_use]
mod support;

mod checkpoints;
mod columns;
mod conformance;
mod drop_in;
mod empty;
mod errors;
mod faults;
mod gradients;
mod guarantees;
mod kernels_run;
mod limits;
mod memory;
mod norm;
mod row;
mod several_devices;
mod sparse;
mod sparse_errors;
mod sparse_networks;
mod stored;
mod winograd;
