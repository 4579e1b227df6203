//! Dense convolution and its transpose.

pub(crate) mod algorithm;
pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod options;
