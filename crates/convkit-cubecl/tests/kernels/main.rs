//! The plans on devices that are only described, and the kernels on wgpu against the f64 reference.

mod described;
mod device;
mod epilogue;
mod forced;
mod geometries;
mod half;
mod halo;
mod loader;
mod long_sums;
mod masked;
mod norm_range;
mod plans;
mod products;
mod scratch;
mod slide;
mod streaming;
