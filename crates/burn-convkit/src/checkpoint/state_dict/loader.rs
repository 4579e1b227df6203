//! Loading a state dict whose names are not the module's.

use std::collections::BTreeMap;
use std::path::Path;

use burn::prelude::*;
use burn_store::KeyRemapper;

use super::checked::load;
use super::names::Names;
use super::saved::{StateDict, insert_renamed, renamed};
use super::{pytorch_file, safetensors_file, weight_norm};
use crate::checkpoint::contents::Contents;
use crate::checkpoint::error::{LoadError, LoadErrorKind};
use crate::checkpoint::format::Format;
use crate::checkpoint::origin::Origin;
use crate::checkpoint::record;

/// [`load_file`](crate::checkpoint::load_file) for weights that are saved under a prefix or by other
/// names.
///
/// ```no_run
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::checkpoint::{Loader, Origin};
///
/// let mut conv = burn_convkit::nn::Conv3dConfig::new([1, 8], [3; 3]).init::<Flex>(&Default::default());
/// Loader::new(Origin::PyTorch)
///     .with_prefix("state_dict.module.stem")
///     .with_rename("^filter$", "weight")
///     .load_file(&mut conv, "last.ckpt")?;
/// # Ok::<(), burn_convkit::checkpoint::LoadError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Loader {
    origin: Origin,
    prefix: String,
    renames: Vec<(String, String)>,
}

impl Loader {
    /// For files that this library saved.
    pub fn new(origin: Origin) -> Self {
        Self { origin, prefix: String::new(), renames: Vec::new() }
    }

    /// Takes only the tensors under `prefix`, and removes it from their names. Keys of nested
    /// dictionaries are joined by dots, so it may be `state_dict`, `module` or `state_dict.module`.
    pub fn with_prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = prefix.into().trim_end_matches('.').into();
        self
    }

    /// Replaces each match of a regular expression in the saved names; `$1` is its first group.
    /// Renames apply in order, after the prefix is removed.
    pub fn with_rename(
        mut self,
        pattern: impl Into<String>,
        replacement: impl Into<String>,
    ) -> Self {
        self.renames.push((pattern.into(), replacement.into()));
        self
    }

    /// Loads a safetensors file or one of `torch.save`, or a record if no name is to change.
    ///
    /// # Errors
    ///
    /// Those of [`load_file`](crate::checkpoint::load_file), and if a pattern is not valid.
    pub fn load_file<B: Backend, M: Module<B>>(
        &self,
        module: &mut M,
        path: impl AsRef<Path>,
    ) -> Result<(), LoadError> {
        let path = path.as_ref();
        let loaded = Format::of(path).and_then(|format| self.load_as(module, path, format));
        loaded.map_err(|error| error.in_file(path))
    }

    pub(in crate::checkpoint) fn load_as<B: Backend, M: Module<B>>(
        &self,
        module: &mut M,
        path: &Path,
        format: Format,
    ) -> Result<(), LoadError> {
        match format {
            Format::Safetensors => self.load_tensors(module, &safetensors_file::open(path)?),
            Format::PyTorch => {
                let tensors = pytorch_file::open(path, None)?;
                self.load_tensors(module, &pytorch_file::state_dict(tensors))
            }
            Format::Record if self.prefix.is_empty() && self.renames.is_empty() => {
                record::load_file(module, path, self.origin)
            }
            Format::Record => Err(LoadError::unsupported("a record takes no prefix or renames")),
        }
    }

    pub(super) fn load_tensors<B: Backend, M: Module<B>>(
        &self,
        module: &mut M,
        all: &StateDict,
    ) -> Result<(), LoadError> {
        let renames =
            KeyRemapper::from_patterns(self.renames.clone()).map_err(LoadError::unsupported)?;
        let wanted = Contents::of(module);
        let saved = self.with_folded_weights(&wanted, select(all, &self.prefix, &renames));
        if self.count_found(&wanted, &saved) == 0 {
            let prefixes = self.best_prefixes(&wanted, all, &renames);
            if !prefixes.is_empty() {
                return Err(LoadErrorKind::Nested { prefixes }.of_checkpoint());
            }
        }
        load(module, &wanted, &saved, self.origin)
    }

    fn with_folded_weights(&self, wanted: &Contents, mut saved: StateDict) -> StateDict {
        if self.origin != Origin::Burn {
            weight_norm::add_folded_weights(&mut saved, wanted);
        }
        saved
    }

    fn count_found(&self, wanted: &Contents, saved: &StateDict) -> usize {
        Names::new(wanted, saved, self.origin).used().len()
    }

    /// The prefixes under which most of the module's names are found. They are only suggested: a
    /// file may hold a model beside its moving average or its teacher.
    fn best_prefixes(
        &self,
        wanted: &Contents,
        all: &StateDict,
        renames: &KeyRemapper,
    ) -> Vec<String> {
        let mut sizes = BTreeMap::<&str, usize>::new();
        for name in all.keys() {
            for (dot, _) in name.match_indices('.') {
                *sizes.entry(&name[..dot]).or_default() += 1;
            }
        }
        let enough = wanted.slots.len() / 2 + 1;
        let mut by_count = BTreeMap::<usize, Vec<String>>::new();
        for (prefix, _) in sizes.into_iter().filter(|&(_, size)| size >= enough) {
            let saved = self.with_folded_weights(wanted, select(all, prefix, renames));
            let found = self.count_found(wanted, &saved);
            by_count.entry(found).or_default().push(prefix.into());
        }
        by_count.split_off(&enough).into_values().next_back().unwrap_or_default()
    }
}

/// The tensors under `prefix`, by their new names.
fn select(all: &StateDict, prefix: &str, renames: &KeyRemapper) -> StateDict {
    let prefix = if prefix.is_empty() { String::new() } else { format!("{prefix}.") };
    let mut selected = StateDict::new();
    for (name, saved) in all {
        if let Some(name) = name.strip_prefix(&prefix) {
            insert_renamed(&mut selected, renamed(name, renames), saved.clone());
        }
    }
    selected
}
