//! Row convolution.
//!
//! A task stages a block of steps of a band of channels as zero-padded lines in the cache, filters
//! the lines and writes the block out, so each tensor crosses memory once. `layout` says what a line
//! holds: the steps of one channel, or of one vector of channels. `strips` turns any stride and
//! dilation into plain offsets in a line, which `filter` multiplies.
//!
//! At stride 1 the forward pass has a faster kernel for each layout, `along_time` and
//! `across_channels`. They read, multiply and write in one loop, so the processor overlaps the three.
//! `few_taps` needs no buffer at all. Half types are always staged, and converted on the way.

mod across_channels;
mod along_time;
mod backward;
mod blocking;
mod few_taps;
mod filter;
mod layout;
mod lines;
mod phases;
mod select;
mod staged;
mod strips;

pub(crate) use select::{plan, plan_grad};
