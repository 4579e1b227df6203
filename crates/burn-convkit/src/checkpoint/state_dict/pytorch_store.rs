//! burn-store's `PytorchStore`, on a reader that follows strides and verifies checksums.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use burn::prelude::*;
use burn_store::pytorch::PytorchError;
use burn_store::{
    Applier, ApplyResult, KeyRemapper, ModuleSnapshot, ModuleStore, PathFilter,
    PyTorchToBurnAdapter, PytorchStoreError,
};

use super::pytorch_file;
use super::saved::{StateDict, insert_renamed, renamed};
use super::snapshots::{Renumbering, Snapshot, Snapshots, for_applier, snapshot};
use crate::checkpoint::error::{LoadError, LoadErrorKind};

/// A file of `torch.save`, as a store. It has the methods of burn-store's `PytorchStore`, and it
/// follows strides and verifies every checksum.
///
/// [`load_weights`](super::load_weights) heeds its top-level key and its renames. The other
/// settings are for burn-store's `load_from`, which checks less.
#[must_use]
pub struct PytorchStore {
    path: PathBuf,
    top_level_key: Option<String>,
    remapper: KeyRemapper,
    filter: PathFilter,
    validate: bool,
    allow_partial: bool,
    skip_enum_variants: bool,
    renumbering: Renumbering,
    snapshots: Option<Snapshots>,
}

impl PytorchStore {
    /// The file is opened when its tensors are first asked for.
    pub fn from_file(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            top_level_key: None,
            remapper: KeyRemapper::new(),
            filter: PathFilter::new(),
            validate: true,
            allow_partial: false,
            skip_enum_variants: true,
            renumbering: Renumbering::default(),
            snapshots: None,
        }
    }

    /// Reads only the dictionary under this key, such as `state_dict`.
    pub fn with_top_level_key(self, key: impl Into<String>) -> Self {
        Self { top_level_key: Some(key.into()), ..self }
    }

    /// Replaces all renames.
    pub fn remap(self, remapper: KeyRemapper) -> Self {
        Self { remapper, ..self }
    }

    /// Adds a rename by a regular expression.
    ///
    /// # Panics
    ///
    /// If the pattern is not valid.
    pub fn with_key_remapping(
        self,
        from_pattern: impl AsRef<str>,
        to_pattern: impl Into<String>,
    ) -> Self {
        let remapper = self.remapper.add_pattern(from_pattern, to_pattern);
        Self { remapper: remapper.expect("a valid regular expression"), ..self }
    }

    /// Replaces the filter, which chooses the module's tensors that are loaded.
    pub fn filter(self, filter: PathFilter) -> Self {
        Self { filter, ..self }
    }

    /// Lets paths that match this pattern through the filter.
    pub fn with_regex<S: AsRef<str>>(self, pattern: S) -> Self {
        Self { filter: self.filter.with_regex(pattern), ..self }
    }

    /// Lets paths that match any of these patterns through the filter.
    pub fn with_regexes<I: IntoIterator<Item = S>, S: AsRef<str>>(self, patterns: I) -> Self {
        Self { filter: self.filter.with_regexes(patterns), ..self }
    }

    /// Lets this path through the filter.
    pub fn with_full_path<S: Into<String>>(self, path: S) -> Self {
        Self { filter: self.filter.with_full_path(path), ..self }
    }

    /// Lets these paths through the filter.
    pub fn with_full_paths<I: IntoIterator<Item = S>, S: Into<String>>(self, paths: I) -> Self {
        Self { filter: self.filter.with_full_paths(paths), ..self }
    }

    /// Lets through the filter what this accepts, given its path and its containers.
    pub fn with_predicate(self, predicate: fn(&str, &str) -> bool) -> Self {
        Self { filter: self.filter.with_predicate(predicate), ..self }
    }

    /// Lets through the filter what any of these accepts.
    pub fn with_predicates<I: IntoIterator<Item = fn(&str, &str) -> bool>>(
        self,
        predicates: I,
    ) -> Self {
        Self { filter: self.filter.with_predicates(predicates), ..self }
    }

    /// Lets everything through the filter.
    pub fn match_all(self) -> Self {
        Self { filter: self.filter.match_all(), ..self }
    }

    /// Whether a tensor that does not fit is an error. Default: yes.
    pub fn validate(self, validate: bool) -> Self {
        Self { validate, ..self }
    }

    /// Whether tensors may be missing. Default: no.
    pub fn allow_partial(self, allow: bool) -> Self {
        Self { allow_partial: allow, ..self }
    }

    /// Whether names leave out the variants of enums. Default: yes.
    pub fn skip_enum_variants(self, skip: bool) -> Self {
        Self { skip_enum_variants: skip, ..self }
    }

    /// Whether layers 0, 2 and 4 of a list become 0, 1 and 2. Default: yes.
    pub fn map_indices_contiguous(mut self, map: bool) -> Self {
        self.renumbering.is_off = !map;
        self
    }

    // On Burn 0.22: /// Leaves the numbers of the lists that match this pattern as they are.
    // On Burn 0.22: pub fn map_indices_contiguous_except<S: AsRef<str>>(self, pattern: S) -> Self {
    // On Burn 0.22:     Self { renumbering: self.renumbering.except(pattern.as_ref()), ..self }
    // On Burn 0.22: }

    fn read(&self) -> Result<Snapshots, LoadError> {
        let mut tensors = StateDict::new();
        let mut dtypes = BTreeMap::new();
        for (name, tensor) in pytorch_file::open(&self.path, self.top_level_key.as_deref())? {
            let name = renamed(&name, &self.remapper);
            dtypes.insert(name.clone(), pytorch_file::dtype(&tensor));
            insert_renamed(&mut tensors, name, pytorch_file::saved(tensor));
        }
        let snapshots = tensors.into_iter().map(|(name, it)| snapshot(&name, it, dtypes[&name]));
        Ok(self.renumbering.list(snapshots.collect()))
    }
}

impl ModuleStore for PytorchStore {
    type Error = PytorchStoreError;

    fn collect_from<B: Backend, M: ModuleSnapshot<B>>(&mut self, _: &M) -> Result<(), Self::Error> {
        Err(PytorchStoreError::Other("PyTorch's format cannot be written; use safetensors".into()))
    }

    fn apply_to<B: Backend, M: ModuleSnapshot<B>>(
        &mut self,
        module: &mut M,
    ) -> Result<ApplyResult, Self::Error> {
        let snapshots = for_applier(self.get_all_snapshots()?);
        let filter = (!self.filter.is_empty()).then(|| self.filter.clone());
        let adapter = Box::new(PyTorchToBurnAdapter);
        let mut applier = Applier::new(snapshots, filter, Some(adapter), self.skip_enum_variants);
        // On a clone, because `ModuleSnapshot::apply` does not survive a panic of the applier.
        *module = module.clone().map(&mut applier);

        let result = applier.into_result();
        if self.validate && !result.errors.is_empty() {
            return Err(PytorchStoreError::ValidationFailed(result.to_string()));
        }
        if !self.allow_partial && !result.missing.is_empty() {
            return Err(PytorchStoreError::TensorNotFound(result.to_string()));
        }
        Ok(result)
    }

    fn get_snapshot(&mut self, name: &str) -> Result<Option<&Snapshot>, Self::Error> {
        Ok(self.get_all_snapshots()?.get(name))
    }

    fn get_all_snapshots(&mut self) -> Result<&Snapshots, Self::Error> {
        let snapshots = match self.snapshots.take() {
            Some(snapshots) => snapshots,
            None => self.read().map_err(store_error)?,
        };
        Ok(self.snapshots.insert(snapshots))
    }

    fn keys(&mut self) -> Result<Vec<String>, Self::Error> {
        Ok(self.get_all_snapshots()?.keys().cloned().collect())
    }
}

fn store_error(error: LoadError) -> PytorchStoreError {
    match error.kind() {
        LoadErrorKind::Io { kind, reason } => {
            PytorchError::Io(io::Error::new(*kind, reason.clone())).into()
        }
        LoadErrorKind::Unreadable { reason } => PytorchStoreError::Other(reason.clone()),
        _ => PytorchStoreError::Other(error.to_string()),
    }
}
