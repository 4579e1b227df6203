//! Tests of the public API. Those that take a backend run on Flex; `-- --ignored` runs wgpu's.

#![allow(unused_imports, dead_code, reason = "the tests that are not derived use the rest")]

#[macro_use]
mod devices;
mod plans;
mod support;

mod activations;
mod cat;
mod checkpoints;
mod columns;
mod conformance;
mod dispatch;
mod empty;
mod faults;
mod kernels_run;
mod limits;
mod migration;
mod modes;
mod norm;
mod parallel;
mod pool;
mod resample;
mod row;
mod sparse;
mod sparse_errors;
mod sparse_networks;
mod stored;
mod streams;
mod tiled;
mod winograd;
