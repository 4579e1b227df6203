//! Loading that either succeeds whole, or names the tensors at fault and changes nothing.
//!
//! Burn's own `load_record` compares no shapes, and drops a bias that only one side has.
//!
//! ```no_run
//! use burn::backend::Flex;
//! use burn_convkit::checkpoint::{Origin, load_file};
//!
//! let mut conv = burn_convkit::nn::Conv3dConfig::new([1, 8], [3; 3]).init::<Flex>(&Default::default());
//! load_file(&mut conv, "conv.mpk", Origin::Burn)?;
//! # Ok::<(), burn_convkit::checkpoint::LoadError>(())
//! ```

mod change;
mod contents;
mod error;
mod format;
mod listing;
mod record;
#[cfg(feature = "store")]
mod state_dict;
mod values;

use std::path::Path;

use burn::prelude::*;
pub use error::{LoadError, LoadErrorKind, LoadProblem};
use format::Format;
pub use record::load_record;
#[cfg(feature = "store")]
pub use state_dict::{Loader, PytorchStore, load_weights};

/// The library that saved a checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// MinkowskiEngine 0.5.
    MinkowskiEngine,
    /// spconv 2.2 or later.
    Spconv,
    /// PyTorch's own layers.
    PyTorch,
    /// Burn, with its layers or these.
    Burn,
}

/// Loads a file of Burn's `NamedMpkFileRecorder`, and with the `store` feature a safetensors file
/// or one of `torch.save`. The file may have any name.
///
/// The last two are matched to the module as `load_weights` describes. `Loader` also takes a prefix
/// and renames.
///
/// # Errors
///
/// If the file cannot be read, is damaged, or does not fit the module, which then stays as it was.
pub fn load_file<B: Backend, M: Module<B>>(
    module: &mut M,
    path: impl AsRef<Path>,
    origin: Origin,
) -> Result<(), LoadError> {
    let path = path.as_ref();
    let loaded = Format::of(path).and_then(|format| match format {
        Format::Record => record::load_file(module, path, origin),
        #[cfg(feature = "store")]
        _ => Loader::new(origin).load_as(module, path, format),
        #[cfg(not(feature = "store"))]
        _ => Err(LoadError::unsupported("this format needs burn-convkit's `store` feature")),
    });
    loaded.map_err(|error| error.in_file(path))
}
