//! State dicts from burn-store's stores.

use std::any::type_name;
use std::rc::Rc;

use burn::prelude::*;
use burn_store::{ModuleStore, TensorSnapshot};

use super::loader::Loader;
use super::pytorch_store::name_before_renumbering;
use super::saved::{Saved, StateDict};
use crate::checkpoint::error::{LoadError, LoadErrorKind};
use crate::checkpoint::origin::Origin;

/// Loads a state dict from a store, such as a `SafetensorsStore` or a [`PytorchStore`](super::PytorchStore).
///
/// Fields must be named as the saving library's modules were, or the store must remap them. Weights
/// are reordered as needed, and MinkowskiEngine's `bn` and `linear` wrappers match plain layers.
/// A list's layers go by their indices, or in order if the checkpoint lacks one of those.
/// Tensors take the types that the module has. Layers that only the checkpoint has are left out, so
/// a backbone loads from a whole network.
///
/// burn-store's own `PytorchStore` ignores strides and checksums, and hides its file from anything
/// that could check them. It loads with a warning on standard error.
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
        let name = name_before_renumbering(snapshot).unwrap_or_else(|| snapshot.full_path());
        tensors.insert(name, saved(snapshot.clone()));
    }
    Loader::new(origin).load_tensors(module, &tensors)
}

fn saved(snapshot: TensorSnapshot) -> Saved {
    let shape = snapshot.shape.to_vec();
    Saved { shape, read: Rc::new(move || snapshot.to_data().map_err(LoadErrorKind::unreadable)) }
}

/// Not through `log`, which is silent in a program that has no logger.
fn warn_if_unchecked<S: ModuleStore>(_: &S) {
    // A store need not be `'static`, so it has no `TypeId`.
    if type_name::<S>() == type_name::<burn_store::PytorchStore>() {
        eprintln!(
            "warning: burn-store's PytorchStore scrambles tensors that are not contiguous and reads \
             damaged ones as zeros; use burn_convkit::checkpoint::PytorchStore, which has the same \
             methods"
        );
    }
}
