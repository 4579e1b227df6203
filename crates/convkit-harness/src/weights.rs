//! The weights in a model's folder. Each front has its own file of this name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkBytesRecorder, Recorder};

/// The name of the weights in a model's folder.
pub const WEIGHTS_FILE: &str = "weights.mpk";

/// The file to load the weights of `folder` from.
pub fn saved_weights(folder: &Path) -> PathBuf {
    folder.join(WEIGHTS_FILE)
}

pub(crate) fn encode<B: Backend>(model: impl Module<B>) -> Result<Vec<u8>> {
    let recorder = NamedMpkBytesRecorder::<FullPrecisionSettings>::new();
    Ok(Recorder::<B>::record(&recorder, model.into_record(), ())?)
}
