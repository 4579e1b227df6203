//! burn-store's tensors, as this version of it has them. Each front has its own file of this name.

use std::collections::BTreeMap;
use std::sync::Arc;

use burn::tensor::DType;
use burn_store::{PathFilter, bridge, map_indices_contiguous_except};

use super::saved::Saved;
use crate::checkpoint::error::LoadErrorKind;

pub(super) type Snapshot = burn_pack::Tensor;

/// By the names that a store lists. Those of our store are renumbered, and each of its tensors keeps
/// its exact name, which `load_weights` tries first.
pub(super) type Snapshots = BTreeMap<String, Snapshot>;

/// What is wrong with burn-store's own `PytorchStore`.
pub(super) const FAULTS: &str =
    "hides the numbers of a list's layers and does not verify every checksum";

/// Whether layers 0, 2 and 4 of a list become 0, 1 and 2.
#[derive(Default)]
pub(super) struct Renumbering {
    pub is_off: bool,
    kept_lists: PathFilter,
}

impl Renumbering {
    pub fn except(self, pattern: &str) -> Self {
        Self { kept_lists: self.kept_lists.with_regex(pattern), ..self }
    }

    pub fn list(&self, snapshots: Vec<Snapshot>) -> Snapshots {
        let is_kept = |list: &str| self.is_off || self.kept_lists.matches(list);
        let (renumbered, _) = map_indices_contiguous_except(snapshots.clone(), is_kept);
        renumbered.into_iter().map(|snapshot| snapshot.name).zip(snapshots).collect()
    }
}

pub(super) fn snapshot(name: &str, Saved { shape, read }: Saved, dtype: DType) -> Snapshot {
    let owned = name.to_owned();
    let describe = move |kind: LoadErrorKind| kind.of_tensor(&owned).to_string();
    let data = move || read().map_err(&describe).map_err(burn_pack::Error::ValidationError);
    bridge::deferred(name.into(), dtype, shape.into(), None, data)
}

pub(super) fn name_before_renumbering(snapshot: &Snapshot) -> String {
    snapshot.name.clone()
}

/// An applier goes by each tensor's own name.
pub(super) fn for_applier(snapshots: &Snapshots) -> Vec<Snapshot> {
    let mut listed: Vec<Snapshot> = snapshots.values().cloned().collect();
    for (snapshot, name) in listed.iter_mut().zip(snapshots.keys()) {
        snapshot.name.clone_from(name);
    }
    listed
}

pub(super) fn saved(snapshot: Snapshot) -> Saved {
    let shape = snapshot.shape.to_vec();
    let read = move || bridge::to_data(&snapshot).map_err(LoadErrorKind::unreadable);
    Saved { shape, read: Arc::new(read) }
}
