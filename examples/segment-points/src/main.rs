//! Trains a sparse U-Net to classify the points of LiDAR scans.

#![recursion_limit = "256"]

mod cloud;
mod generated;
mod las_file;
mod model;
mod picture;
mod train;

use clap::Parser;
use convkit_harness::BackendChoice;

/// Trains a sparse U-Net on classified LAS and LAZ files, or on generated streets.
#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    train: train::Train,
    #[arg(long, value_enum, default_value_t)]
    backend: BackendChoice,
}

fn main() -> anyhow::Result<()> {
    burn_convkit::keep_freed_memory();
    let Arguments { train, backend } = Arguments::parse();
    backend.run(train)
}
