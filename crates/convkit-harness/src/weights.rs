//! The records of weights and optimisers. Each front has its own file of this name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use burn::module::AutodiffModule;
use burn::optim::Optimizer;
use burn::optim::adaptor::OptimizerAdaptor;
use burn::prelude::*;
use burn::record::{FullPrecisionSettings, NamedMpkBytesRecorder, Record, Recorder};
use burn::tensor::backend::AutodiffBackend;
use burn_convkit::checkpoint::load_record;

/// The name of the weights in a model's folder.
pub const WEIGHTS_FILE: &str = "weights.mpk";

/// The optimiser of every example.
pub type Adam<B, M> = OptimizerAdaptor<burn::optim::Adam, M, B>;

/// The file to load the weights of `folder` from.
pub fn saved_weights(folder: &Path) -> PathBuf {
    folder.join(WEIGHTS_FILE)
}

pub(crate) fn encode<B: Backend>(model: impl Module<B>) -> Result<Vec<u8>> {
    to_bytes::<B>(model.into_record())
}

/// With the parameters' saved ids, which the optimiser's record goes by.
pub(crate) fn decode<B: Backend, M: Module<B>>(
    mut model: M,
    bytes: &[u8],
    device: &B::Device,
) -> Result<M> {
    load_record(&mut model, from_bytes::<B, _>(bytes, device)?)?;
    Ok(model)
}

pub(crate) fn encode_optimizer<B: AutodiffBackend, M: AutodiffModule<B>>(
    optimizer: &Adam<B, M>,
) -> Result<Vec<u8>> {
    to_bytes::<B>(optimizer.to_record())
}

pub(crate) fn decode_optimizer<B: AutodiffBackend, M: AutodiffModule<B>>(
    optimizer: Adam<B, M>,
    bytes: &[u8],
    device: &B::Device,
) -> Result<Adam<B, M>> {
    Ok(optimizer.load_record(from_bytes::<B, _>(bytes, device)?))
}

fn to_bytes<B: Backend>(record: impl Record<B>) -> Result<Vec<u8>> {
    Ok(Recorder::<B>::record(&NamedMpkBytesRecorder::<FullPrecisionSettings>::new(), record, ())?)
}

fn from_bytes<B: Backend, R: Record<B>>(bytes: &[u8], device: &B::Device) -> Result<R> {
    let recorder = NamedMpkBytesRecorder::<FullPrecisionSettings>::new();
    Ok(Recorder::<B>::load(&recorder, bytes.to_vec(), device)?)
}

#[test]
fn burn_reads_saved_weights() {
    use burn::{backend::Flex, nn::LinearConfig, record::NamedMpkFileRecorder};

    let folder = tempfile::tempdir().unwrap();
    let device = Default::default();
    let layer = || LinearConfig::new(2, 3).init::<Flex>(&device);
    let saved = layer();
    let weight = saved.weight.val().into_data();
    std::fs::write(saved_weights(folder.path()), encode(saved).unwrap()).unwrap();

    let recorder = NamedMpkFileRecorder::<FullPrecisionSettings>::new();
    let loaded = layer().load_file(saved_weights(folder.path()), &recorder, &device).unwrap();
    assert_eq!(loaded.weight.val().into_data(), weight);
}
