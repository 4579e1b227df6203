//! The weights in a model's folder. Each front has its own file of this name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use burn::prelude::*;

/// The name of the weights in a model's folder.
pub const WEIGHTS_FILE: &str = "weights.bpk";
const OF_BURN_0_21: &str = "weights.mpk";

/// The file to load the weights of `folder` from, whichever Burn saved them.
pub fn saved_weights(folder: &Path) -> PathBuf {
    let own = folder.join(WEIGHTS_FILE);
    let older = folder.join(OF_BURN_0_21);
    if !own.exists() && older.exists() { older } else { own }
}

pub(crate) fn encode(model: impl Module) -> Result<Vec<u8>> {
    Ok(model.into_record().into_bytes()?.to_vec())
}
