//! Trains a 3D U-Net to segment MRI scans, and applies it to new ones.

#![recursion_limit = "256"]

mod alignment;
mod data_folder;
mod dataset;
mod file_names;
mod generated;
mod grid;
mod model;
mod nifti_file;
mod operators;
mod orientation;
mod picture;
mod predict;
mod scan;
mod team;
mod train;

use clap::{Parser, Subcommand};
use convkit_harness::BackendChoice;

/// Trains a 3D U-Net on MRI scans, or on generated volumes.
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
