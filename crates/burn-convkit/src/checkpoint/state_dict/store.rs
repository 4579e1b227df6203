//! State dicts from burn-store's stores.

use std::any::type_name;

use burn::prelude::*;
use burn_store::ModuleStore;

use super::loader::Loader;
use super::saved::StateDict;
use super::snapshots::{FAULTS, name_before_renumbering, saved};
use crate::checkpoint::error::LoadError;
use crate::checkpoint::origin::Origin;

/// Loads a state dict from a store, such as a `SafetensorsStore` or a [`PytorchStore`](super::PytorchStore).
///
/// Fields must be named as the saving library's modules were, or the store must remap them. Weights
/// are reordered as needed, and MinkowskiEngine's `bn` and `linear` wrappers match plain layers.
/// A list's layers go by their indices, or in order if the checkpoint lacks one of those.
/// Tensors take the types that the module has. Layers that only the checkpoint has are left out, so
/// a backbone loads from a whole network.
///
/// burn-store's own `PytorchStore` does not check all that ours does, and hides its file from
/// anything that could. It loads with a warning on standard error.
///
/// # Errors
///
/// If a tensor is missing, cannot be read, or has another shape or kind, or a layer has no place for
/// a bias or another parameter that was saved for it. The module then stays as it was.
pub fn load_weights<B: Backend, M: Module<B>>(
    module: &mut M,
    store: &mut impl ModuleStore,
    origin: Origin,
) -> Result<(), LoadError> {
    warn_if_unchecked(store);
    let snapshots = store.get_all_snapshots().map_err(LoadError::unreadable)?;
    let mut tensors = StateDict::new();
    for snapshot in snapshots.values() {
        tensors.insert(name_before_renumbering(snapshot), saved(snapshot.clone()));
    }
    Loader::new(origin).load_tensors(module, &tensors)
}

/// Not through `log`, which is silent in a program that has no logger.
fn warn_if_unchecked<S: ModuleStore>(_: &S) {
    // A store need not be `'static`, so it has no `TypeId`.
    if type_name::<S>() == type_name::<burn_store::PytorchStore>() {
        eprintln!(
            "warning: burn-store's PytorchStore {FAULTS}; use \
             burn_convkit::checkpoint::PytorchStore, which has the same methods"
        );
    }
}
