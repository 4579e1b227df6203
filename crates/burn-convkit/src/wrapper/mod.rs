//! A backend for models that cannot be edited: another backend, with our kernels under Burn's layers.
//!
//! `methods.rs` lists every method of Burn's traits, and says which have a function of ours. Each
//! such function returns `None` for a call that it leaves to the inner backend.

mod algorithms;
mod backend;
mod conv;
mod elementwise;
#[cfg(feature = "flex")]
mod flex;
mod forward;
mod inner;
mod layout;
mod linear;
mod max_pool;
mod methods;
#[cfg(feature = "ndarray")]
mod ndarray;
mod operators;
mod resample;
mod sums;
mod windows;

pub use algorithms::{Direct, Fastest};
pub use backend::Convkit;
