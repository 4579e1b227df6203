//! Trains a recogniser of spoken digits with burn-train's `Learner`, then streams a recording through it.

#![recursion_limit = "256"]

mod batch;
mod generated;
mod model;
mod optimizer;
mod progress;
mod recording;
mod resample;
mod riff;
mod spectrogram;
mod train;
mod wav_file;

fn main() -> anyhow::Result<()> {
    convkit_harness::run_example::<train::Train>(
        "Trains lookahead row convolutions on recordings of digits, or on generated sounds",
    )
}
