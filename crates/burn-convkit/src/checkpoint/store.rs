//! State dicts, through burn-store.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use burn::prelude::*;
use burn::tensor::DType;
use burn_store::{ModuleAdapter, ModuleSnapshot, ModuleStore, SafetensorsStore, TensorSnapshot};

use super::adapter::{Adapter, transformed};
use super::{Contents, LoadError, Origin, all_or_nothing};

/// Loads a state dict from a `SafetensorsStore` or a `PytorchStore`.
///
/// Fields must be named as the saving library's modules were, or the store must remap them. Weights
/// are reordered as needed, and MinkowskiEngine's `bn` and `linear` wrappers match plain layers.
/// Floats take the type that the module has. Layers that only the checkpoint has are left out, so a backbone loads from a whole network.
///
/// # Errors
///
/// If a parameter is missing or has another shape, or a layer lacks a bias that was saved for it.
/// The module then stays as it was.
pub fn load_weights<B: Backend, M: Module<B>>(
    module: &mut M,
    store: &mut impl ModuleStore,
    origin: Origin,
) -> Result<(), LoadError> {
    let saved = store.get_all_snapshots().map_err(|error| LoadError(error.to_string()))?;
    all_or_nothing(module, |mut module, Contents { float, .. }| {
        let tensors = saved.values().map(|tensor| converted(tensor, float));
        let adapter =
            (origin != Origin::Burn).then(|| Box::new(Adapter(origin)) as Box<dyn ModuleAdapter>);
        let result = module.apply(tensors.collect(), None, adapter, origin != Origin::Burn);
        let applied: BTreeSet<&str> = result.applied.iter().map(String::as_str).collect();
        let lost_bias = |path: &&String| {
            path.strip_suffix("bias").is_some_and(|layer| {
                applied.contains(&*format!("{layer}weight")) && !applied.contains(path.as_str())
            })
        };
        let problems: Vec<String> = (result.errors.iter().map(ToString::to_string))
            .chain(result.missing.iter().map(|(path, _)| format!("{path} is missing")))
            .chain(
                saved
                    .keys()
                    .filter(lost_bias)
                    .map(|path| format!("{path} has no place in the module")),
            )
            .collect();
        if problems.is_empty() { Ok(module) } else { Err(problems) }
    })
}

/// burn-store would give the module the file's type, which the backend may not even have.
fn converted(saved: &TensorSnapshot, float: Option<DType>) -> TensorSnapshot {
    match float.filter(|&float| saved.dtype.is_float() && saved.dtype != float) {
        Some(float) => {
            transformed(saved, float, saved.shape.clone(), move |data| data.convert_dtype(float))
        }
        None => saved.clone(),
    }
}

pub(super) fn load_safetensors<B: Backend, M: Module<B>>(
    module: &mut M,
    path: &Path,
    origin: Origin,
) -> Result<(), LoadError> {
    match first_cut_tensor(path) {
        Some(name) => Err(LoadError(format!("it is cut short in {name}"))),
        None => load_weights(module, &mut SafetensorsStore::from_file(path), origin),
    }
}

/// By the file's header. Any other fault is left for the store to report.
fn first_cut_tensor(path: &Path) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Entry {
        data_offsets: Option<[u64; 2]>,
    }
    let (mut file, mut prefix) = (std::fs::File::open(path).ok()?, [0; 8]);
    file.read_exact(&mut prefix).ok()?;
    let header_len = u64::from_le_bytes(prefix);
    let present = (file.metadata().ok()?.len() - 8).checked_sub(header_len)?;
    let header: BTreeMap<String, Entry> =
        serde_json::from_reader(std::io::BufReader::new(file.take(header_len))).ok()?;
    let cut = header.into_iter().filter_map(|(name, entry)| {
        Some((entry.data_offsets.filter(|[_, end]| *end > present)?, name))
    });
    cut.min().map(|(_, name)| name)
}
