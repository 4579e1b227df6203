//! A CubeCL runtime without a device. It allocates and computes nothing, and keeps a [`Log`].

mod compiler;
mod log;
mod runtime;
mod server;
mod target;

pub use log::{Launch, Log, Shader};
pub use runtime::Recorder;
pub use target::Target;
