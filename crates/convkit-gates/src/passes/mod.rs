//! The operators that each layer of the benchmark runs, pass by pass.

mod layer;
mod network;
mod operators;
mod product;
mod workload;

pub use layer::{Layer, Pass};
pub use network::network_layers;
pub use product::{Class, Product};
pub use workload::workload_layer;
