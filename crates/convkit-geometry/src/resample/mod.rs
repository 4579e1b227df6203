//! Operators that make each output a weighted sum of nearby inputs, one axis after another:
//! average pools, resizing and padding.
//!
//! They differ only in which inputs an output reads along an axis. A [`Table`] lists that, so one
//! kernel serves them all, and their gradients too.

mod geometry;
mod line;
mod operator;
mod requests;
mod table;

pub use geometry::ResampleGeometry;
pub use line::{InterpolateMode, Line, PaddingMode, Sampling};
pub use operator::Resample;
pub use requests::{ResizeRequest, Target, adaptive_average, average, pad};
pub use table::{Span, Table};
