//! Trains a sparse U-Net to classify the points of LiDAR scans, and applies it to new ones.

#![recursion_limit = "256"]

mod block_store;
mod blocks;
mod classify;
mod cloud;
mod generated;
mod ground;
mod iou;
mod las_file;
mod model;
mod picture;
mod predict;
mod quantile;
mod strays;
mod survey;
mod tile;
mod train;
mod units;
mod voxel_grid;
mod voxelised;

use clap::{Parser, Subcommand};
use convkit_harness::BackendChoice;

/// Trains a sparse U-Net on classified LAS and LAZ files, or on generated streets.
#[derive(Parser)]
#[command(args_conflicts_with_subcommands = true)]
struct Arguments {
    #[command(subcommand)]
    mode: Option<Mode>,
    #[command(flatten)]
    train: train::Train,
    #[arg(long, value_enum, default_value_t, global = true)]
    backend: BackendChoice,
}

#[derive(Subcommand)]
enum Mode {
    /// Classifies the points of a file with saved weights.
    Predict(predict::Predict),
}

fn main() -> anyhow::Result<()> {
    burn_convkit::keep_freed_memory();
    let Arguments { mode, train, backend } = Arguments::parse();
    match mode {
        Some(Mode::Predict(predict)) => backend.run(predict),
        None => backend.run(train),
    }
}
