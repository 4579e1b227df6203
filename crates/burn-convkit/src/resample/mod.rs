//! Average pools and resizing.

pub(crate) mod functions;
pub(crate) mod generic;
pub(crate) mod options;
