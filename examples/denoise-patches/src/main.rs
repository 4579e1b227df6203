//! Denoises an image with a small network that sees one patch at a time.

#![recursion_limit = "256"]

mod model;
mod picture;
mod train;

use clap::Parser;
use convkit_harness::BackendChoice;

/// Adds noise to an image, learns from the image's patches to remove such noise, and restores it.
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
