//! Denoises an image with a small network that sees one patch at a time.

#![recursion_limit = "256"]

mod model;
mod picture;
mod train;

fn main() -> anyhow::Result<()> {
    convkit_harness::run_example::<train::Train>(
        "Adds noise to an image, learns from the image's patches to remove such noise, and restores it",
    )
}
