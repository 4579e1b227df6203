//! What the examples, the benchmark and the tests share.

mod backend;
mod files;
mod gradient;
mod palette;
mod steps;

pub use backend::{BackendChoice, Job};
pub use files::{create_folder, replace_file, visible_files};
pub use gradient::backward_from;
pub use palette::class_colour;
pub use steps::Steps;
