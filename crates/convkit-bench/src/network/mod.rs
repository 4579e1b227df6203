//! Whole networks, built from the public layers. `bench/README.md` describes their file.

mod burns_model;
mod conv;
mod model;
mod profile;
mod run;

pub use run::{BurnsLayers, Networks, OurLayers};
