//! The processes that train together.

#[cfg(any(feature = "mpi", feature = "collective"))]
mod cores;
mod joining;
mod share;
#[cfg(feature = "collective")]
mod sockets;

pub use joining::{ProcessOptions, in_team};
pub use share::Share;
