//! Dense pooling.

mod geometry;
mod operator;

pub use geometry::PoolRequest;
pub use operator::{GradAndIndices, Indices, MaxPool, MaxPoolGrad, NO_TAP, Pooled};
