//! Validated operator shapes for `burn-convkit`.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.

#![forbid(unsafe_code)]

pub mod conv;
mod error;
pub mod sparse;
mod window;
pub mod winograd;

pub use error::ShapeError;
pub use window::{Axis, MAX_AXIS_LENGTH, Padding, Window};
