//! Elementwise functions, copies and sums of tensors with any strides.
//!
//! Burn's own norms and activations are made of these, so the backend for unedited models needs
//! them. They are not operators: they take views, may work in place, and have no gradient rule.

mod entry;
mod function;
mod map;
mod reader;
mod sum;
mod transposed;
mod view;

pub use entry::Strided;
pub use function::Function;
pub use view::View;
