//! Validated operator shapes for `burn-convkit`.
//!
//! Internal: depend on `burn-convkit` instead. Nothing here is covered by its stability promise.

#![forbid(unsafe_code)]

mod activation;
pub mod columns;
pub mod conv;
mod error;
pub mod internal;
pub mod limits;
pub mod norm;
mod op;
pub mod row;
pub mod sparse;
mod window;
pub mod winograd;

pub use activation::Activation;
pub use error::ShapeError;
pub use op::{Op, Wanted};
pub use window::{Axis, Padding, Window};
