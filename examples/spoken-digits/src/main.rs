//! Trains a recogniser of spoken digits with burn-train's `Learner`, then streams a recording through it.

#![recursion_limit = "256"]

mod batch;
mod generated;
mod model;
mod progress;
mod spectrogram;
mod train;
mod wav_file;

use clap::Parser;
use convkit_harness::BackendChoice;

/// Trains lookahead row convolutions on recordings of digits, or on generated sounds.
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
