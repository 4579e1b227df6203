//! burn-store's tensors, as this version of it has them. Each front has its own file of this name.

use std::collections::BTreeMap;
use std::rc::Rc;

use burn::module::ParamId;
use burn::tensor::DType;
use burn_store::TensorSnapshotError;

use super::saved::Saved;
use crate::checkpoint::error::LoadErrorKind;

pub(super) type Snapshot = burn_store::TensorSnapshot;

/// By the names that a store lists.
pub(super) type Snapshots = BTreeMap<String, Snapshot>;

/// What is wrong with burn-store's own `PytorchStore`.
pub(super) const FAULTS: &str =
    "scrambles tensors that are not contiguous and reads damaged ones as zeros";

/// A store must list its names renumbered, and `load_weights` tries the exact ones first. So each
/// snapshot carries its exact name after this, as its container, which an applier overwrites.
const EXACT_NAME: &str = "Saved:";

/// Whether layers 0, 2 and 4 of a list become 0, 1 and 2.
#[derive(Default)]
pub(super) struct Renumbering {
    pub is_off: bool,
}

impl Renumbering {
    pub fn list(&self, mut snapshots: Vec<Snapshot>) -> Snapshots {
        if !self.is_off {
            (snapshots, _) = burn_store::map_indices_contiguous(snapshots);
        }
        snapshots.into_iter().map(|snapshot| (snapshot.full_path(), snapshot)).collect()
    }
}

pub(super) fn snapshot(name: &str, Saved { shape, read }: Saved, dtype: DType) -> Snapshot {
    let path = name.split('.').map(String::from).collect();
    let containers = vec![format!("{EXACT_NAME}{name}")];
    let name = name.to_owned();
    let describe = move |kind: LoadErrorKind| kind.of_tensor(&name).to_string();
    let data = Rc::new(move || read().map_err(&describe).map_err(TensorSnapshotError::DataError));
    Snapshot::from_closure(data, dtype, shape.into(), path, containers, ParamId::new())
}

pub(super) fn name_before_renumbering(snapshot: &Snapshot) -> String {
    let exact = snapshot.container_type().strip_prefix(EXACT_NAME).map(String::from);
    exact.unwrap_or_else(|| snapshot.full_path())
}

pub(super) fn for_applier(snapshots: &Snapshots) -> Vec<Snapshot> {
    snapshots.values().cloned().collect()
}

pub(super) fn saved(snapshot: Snapshot) -> Saved {
    let shape = snapshot.shape.to_vec();
    Saved { shape, read: Rc::new(move || snapshot.to_data().map_err(LoadErrorKind::unreadable)) }
}
