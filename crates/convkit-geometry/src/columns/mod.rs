//! Unfold and fold: an image, and its windows laid out as columns.

mod geometry;
mod operator;

pub use geometry::{ColumnsGeometry, ColumnsRequest};
pub use operator::{Fold, Unfold};
