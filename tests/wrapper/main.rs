//! `Convkit`, through Burn's own functions and layers.

#![recursion_limit = "256"]

mod convolutions;
mod elementwise;
mod forwarded;
mod kernels;
mod layer;
mod models;
mod onnx;
mod pools;
mod pytorch;
mod support;
