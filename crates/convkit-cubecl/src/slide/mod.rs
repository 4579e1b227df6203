//! Filters of one channel at a time: depthwise and row convolutions.

mod tuning;

pub use tuning::SlideTuning;
