//! A training run that can be stopped, resumed and shared among processes.

mod checkpoint;
mod finite;
mod out_folder;
mod outcome;
mod random;
mod recipe;
mod steps;
mod training;

pub(crate) use checkpoint::CHECKPOINT_FILE;
pub use outcome::{Outcome, is_near_guessing};
pub use random::rng_of;
pub use recipe::Recipe;
pub use steps::{Steps, cosine_decay};
pub use training::{CONFIG_FILE, Plan, Run};
