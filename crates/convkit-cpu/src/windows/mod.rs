//! What the kernels share that slide a window over planes, one tap at a time.

mod blocks;
mod reading;

pub(crate) use blocks::{Block, Blocks};
pub(crate) use reading::{Ranges, Reading};
