//! What the examples, the benchmark and the tests share.

mod backend;
mod files;
mod gradient;

pub use backend::{BackendChoice, Job};
pub use files::{replace_file, visible_files};
pub use gradient::backward_from;
