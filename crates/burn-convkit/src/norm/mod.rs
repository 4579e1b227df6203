//! Normalisation with an activation.

pub(crate) mod functions;
pub(crate) mod generic;
mod normalise;
pub(crate) mod options;
pub(crate) mod step;
