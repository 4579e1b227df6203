//! The kernels on wgpu, against the f64 reference.

mod device;
mod geometries;
mod long_sums;
mod matrix_units;
mod norm_range;
