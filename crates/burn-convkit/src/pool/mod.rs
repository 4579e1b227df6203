//! Dense pooling.

pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod options;
