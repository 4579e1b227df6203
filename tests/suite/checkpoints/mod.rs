//! A checkpoint loads whole and right, or names what is wrong and changes nothing.

mod damage;
mod files;
mod kinds;
mod layers;
mod records;
mod stores;
mod weight_norm;

use std::collections::BTreeMap;
use std::path::PathBuf;

use burn::backend::Flex;
use burn::nn::{Linear, LinearConfig};
use burn::prelude::*;
use burn::record::{DoublePrecisionSettings, NamedMpkFileRecorder};
use burn::tensor::DType;
use burn_convkit::checkpoint::{LoadError, LoadErrorKind, Origin, load_file};
use burn_convkit::nn::{BatchNorm, BatchNormConfig, Conv2d, Conv2dConfig};
use burn_convkit::store::ModuleSnapshot;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use tempfile::{NamedTempFile, TempPath};

use crate::support::*;

/// The twin of the network in `make_state_dicts.py`.
#[derive(Module, Debug)]
struct Net<B: Backend> {
    conv: Conv2d<B>,
    norm: BatchNorm<B>,
    fc: Linear<B>,
}

fn net<B: Backend>() -> Net<B> {
    let device = Default::default();
    Net {
        conv: Conv2dConfig::new([3, 4], [2, 3]).init(&device),
        norm: BatchNormConfig::new(4).init(&device),
        fc: LinearConfig::new(4, 2).init(&device),
    }
}

fn state_dict(name: &str) -> PathBuf {
    fixture(&format!("fixtures/state_dicts/{name}"))
}

/// The values that PyTorch gave the network's tensor of this name.
fn pytorchs(name: &str) -> Vec<f64> {
    saved_tensor("fixtures/state_dicts/plain.safetensors", name).iter().collect()
}

#[track_caller]
fn assert_has_the_weights<B: Backend>(net: &Net<B>) {
    assert_eq!(values(net.conv.weight.val()), pytorchs("conv.weight"));
    assert_eq!(values(net.conv.bias.as_ref().unwrap().val()), pytorchs("conv.bias"));
    assert_eq!(values(net.norm.gamma.val()), pytorchs("norm.weight"));
    assert_eq!(values(net.norm.beta.val()), pytorchs("norm.bias"));
    assert_eq!(values(net.norm.running_mean.value()), pytorchs("norm.running_mean"));
    assert_eq!(values(net.norm.running_var.value()), pytorchs("norm.running_var"));
    assert_eq!(values(net.fc.weight.val().transpose()), pytorchs("fc.weight"));
    assert_eq!(values(net.fc.bias.as_ref().unwrap().val()), pytorchs("fc.bias"));
}

fn all_values(module: &impl Module<Flex>) -> BTreeMap<String, Vec<f64>> {
    let tensors = module.collect(None, None, false).into_iter();
    tensors.map(|it| (it.full_path(), it.to_data().unwrap().iter().collect())).collect()
}

/// The error of a load that must fail and leave the module as it was.
#[track_caller]
fn refusal<M: Module<Flex>>(
    module: &mut M,
    load: impl FnOnce(&mut M) -> Result<(), LoadError>,
) -> LoadError {
    let before = all_values(module);
    let error = load(module).unwrap_err();
    assert_eq!(all_values(module), before, "{error}");
    let mut named = error.problems().iter().filter_map(|problem| problem.tensor());
    assert!(named.all(|tensor| error.to_string().contains(tensor)), "{error}");
    error
}

/// The tensors that the error names, all of which must be for the cause that `is_expected`.
#[track_caller]
fn tensors(error: &LoadError, is_expected: fn(&LoadErrorKind) -> bool) -> Vec<&str> {
    assert!(error.problems().iter().all(|problem| is_expected(problem.kind())), "{error}");
    error.problems().iter().map(|problem| problem.tensor().unwrap()).collect()
}

/// A file with no extension.
fn file_of(bytes: &[u8]) -> TempPath {
    let path = NamedTempFile::new().unwrap().into_temp_path();
    std::fs::write(&path, bytes).unwrap();
    path
}

fn safetensors_of(tensors: &[(&str, TensorData)]) -> TempPath {
    let views = tensors.iter().map(|(name, data)| {
        let dtype = match data.dtype {
            DType::F32 => Dtype::F32,
            DType::I64 => Dtype::I64,
            DType::Bool(_) => Dtype::BOOL,
            other => panic!("no test saves {other:?}"),
        };
        (*name, TensorView::new(dtype, data.shape.to_vec(), data.as_bytes()).unwrap())
    });
    file_of(&safetensors::serialize(views, None).unwrap())
}

// Only on Burn 0.21.
fn record_file_of(module: impl Module<Flex>) -> TempPath {
    let path = NamedTempFile::with_suffix(".mpk").unwrap().into_temp_path();
    let recorder = NamedMpkFileRecorder::<DoublePrecisionSettings>::new();
    module.save_file(path.to_path_buf(), &recorder).unwrap();
    path
}

/// 0, 1, 2 and so on.
fn counting(shape: &[usize]) -> TensorData {
    let values: Vec<f32> = (0..shape.iter().product::<usize>()).map(|index| index as f32).collect();
    TensorData::new(values, shape.to_vec())
}
