//! The benchmark's layers and networks, described without Burn. `bench/README.md` has their format.

mod file;
pub mod layer;
mod names;
pub mod network;
pub mod scan;

pub use file::{entries, read_entries};
pub use names::{activation_named, interpolate_mode_named};
