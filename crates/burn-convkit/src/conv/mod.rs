//! Dense convolution and its transpose.

pub(crate) mod algorithm;
#[cfg(feature = "autodiff")]
pub(crate) mod backward;
mod call;
pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod options;
