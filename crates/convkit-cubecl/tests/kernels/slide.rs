//! Depthwise and row convolutions.
