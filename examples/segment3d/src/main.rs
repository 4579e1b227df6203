//! Trains a 3D U-Net to segment MRI scans, and applies it to new ones.

#![recursion_limit = "256"]

mod alignment;
mod batches;
mod data_folder;
mod dataset;
mod dice;
mod file_names;
mod generated;
mod grid;
mod loss;
mod model;
mod nifti_file;
mod operators;
mod orientation;
mod patches;
mod per_axis;
mod picture;
mod predict;
mod resample;
mod scan;
mod segment;
mod source;
mod spacing;
mod train;
mod window;

use clap::{Parser, Subcommand};
use convkit_harness::BackendChoice;

/// Trains a 3D U-Net on MRI or CT scans, or on generated volumes.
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
    /// Segments a scan with saved weights.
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
