//! Trains a sparse U-Net to classify the points of LiDAR scans.

#![recursion_limit = "256"]

mod cloud;
mod generated;
mod las_file;
mod loader;
mod model;
mod picture;
mod quantile;
mod strays;
mod tiles;
mod train;
mod units;

fn main() -> anyhow::Result<()> {
    convkit_harness::run_example::<train::Train>(
        "Trains a sparse U-Net on classified LAS and LAZ files, or on generated streets",
    )
}
