//! What the examples, the benchmark and the tests share.

mod backend;
mod files;
mod gradient;
mod palette;
mod steps;
pub mod testing;

pub use backend::{BackendChoice, Job, run_example};
pub use files::{
    WEIGHTS_FILE, create_folder, read_image, replace_file, save_weights, visible_files,
};
pub use gradient::backward_from;
pub use palette::class_colour;
pub use steps::{Steps, cosine_decay};
