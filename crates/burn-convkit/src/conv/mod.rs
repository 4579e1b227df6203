//! Dense convolution and its transpose.

pub(crate) mod algorithm;
pub(crate) mod convolve;
pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod options;
pub(crate) mod request;
