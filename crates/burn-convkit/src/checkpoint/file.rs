//! Loading a file of any format.

use std::path::Path;

use burn::prelude::*;

use super::error::LoadError;
use super::format::Format;
use super::origin::Origin;
use super::record;
#[cfg(feature = "store")]
use super::state_dict::Loader;

/// Loads a record of Burn 0.21's `NamedMpkFileRecorder`, and with the `store` feature a safetensors
/// file or one of `torch.save`. The file may have any name.
// On Burn 0.22: /// A record may also be a burnpack file.
///
/// Safetensors and the files of `torch.save` are matched to the module as `load_weights` describes.
/// `Loader` also takes a prefix and renames.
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
