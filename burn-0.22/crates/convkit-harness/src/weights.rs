//! The records of weights and optimisers. Each front has its own file of this name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use burn::optim::ModuleOptimizer;
use burn::prelude::*;
use burn::store::ModuleRecord;
use burn::tensor::Bytes;
use burn_convkit::checkpoint::load_record;

/// The name of the weights in a model's folder.
pub const WEIGHTS_FILE: &str = "weights.bpk";
const OF_BURN_0_21: &str = "weights.mpk";

/// The optimiser of every example.
pub type Adam = ModuleOptimizer;

/// The file to load the weights of `folder` from, whichever Burn saved them.
pub fn saved_weights(folder: &Path) -> PathBuf {
    let own = folder.join(WEIGHTS_FILE);
    let older = folder.join(OF_BURN_0_21);
    if !own.exists() && older.exists() { older } else { own }
}

pub(crate) fn encode(model: impl Module) -> Result<Vec<u8>> {
    Ok(model.into_record().into_bytes()?.to_vec())
}

/// With the parameters' saved ids, which the optimiser's record goes by.
pub(crate) fn decode<M: Module>(mut model: M, bytes: &[u8], _: &Device) -> Result<M> {
    load_record(&mut model, ModuleRecord::from_bytes(Bytes::from_bytes_vec(bytes.to_vec()))?)?;
    Ok(model)
}

pub(crate) fn encode_optimizer(optimizer: &Adam) -> Result<Vec<u8>> {
    Ok(optimizer.into_bytes()?.to_vec())
}

/// The next step moves the state to the device of the weights.
pub(crate) fn decode_optimizer(optimizer: Adam, bytes: &[u8], _: &Device) -> Result<Adam> {
    Ok(optimizer.from_bytes(Bytes::from_bytes_vec(bytes.to_vec()))?)
}
