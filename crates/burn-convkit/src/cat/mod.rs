//! Joining tensors along one axis.

pub(crate) mod functions;
pub(crate) mod generic;
