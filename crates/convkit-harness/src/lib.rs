//! What the examples, the benchmark and the tests share.

mod backend;
mod files;
mod gradient;
#[cfg(any(test, doctest))]
mod markdown;
mod palette;
mod save;
mod steps;
pub mod testing;
mod weights;

pub use backend::{BackendChoice, Job, allow_tf32, run_example};
pub use files::{read_image, visible_files};
pub use gradient::backward_from;
pub use palette::class_colour;
pub use save::{CONFIG_FILE, create_folder, save_bytes, save_model, save_png, save_weights};
pub use steps::{Steps, cosine_decay};
pub use weights::{WEIGHTS_FILE, saved_weights};
