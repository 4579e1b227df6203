//! What the examples, the benchmark and the tests share.

mod backend;
mod files;
mod gradient;
mod loader;
#[cfg(any(test, doctest))]
mod markdown;
mod palette;
mod progress;
mod run;
mod save;
mod team;
pub mod testing;
mod weights;

pub use backend::{BackendChoice, Job, allow_tf32, run_example};
pub use files::{is_same_file, read_image, visible_files};
pub use gradient::backward_from;
pub use loader::Loaders;
pub use palette::class_colour;
pub use progress::progress_bar;
pub use run::{
    CONFIG_FILE, Outcome, Plan, Recipe, Run, Steps, cosine_decay, is_near_guessing, rng_of,
};
pub use save::{png, require_writable, save_bytes, save_with};
pub use team::{ProcessOptions, Share, in_team};
pub use weights::saved_weights;
