//! The core of `burn-convkit`, without Burn: every operator's shapes, operands and gradient rule.
//!
//! Internal: depend on `burn-convkit` instead. Its stability promise covers the types that it
//! re-exports from here, such as [`Activation`] and [`sparse::Sites`], and nothing else.

#![forbid(unsafe_code)]

pub mod activation;
pub mod cat;
pub mod channel_sum;
pub mod columns;
pub mod conv;
mod error;
pub mod glu;
pub mod internal;
pub mod limits;
pub mod norm;
mod op;
pub mod operator;
pub mod plan;
pub mod pool;
pub mod resample;
pub mod row;
mod sliding;
pub mod sparse;
pub mod tiling;
mod window;
pub mod winograd;

pub use activation::Activation;
pub use error::{Problem, ShapeError, ShapeErrorKind};
pub use op::{Op, Rule, RunsAny, Source};
pub use sliding::SlidingWindows;
pub use window::{Axis, Padding, Window};
