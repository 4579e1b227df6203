//! Activations by themselves.

pub(crate) mod functions;
pub(crate) mod generic;
