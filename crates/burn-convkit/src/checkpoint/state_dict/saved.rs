//! Saved tensors, by name.

use std::collections::BTreeMap;
use std::rc::Rc;

use burn::prelude::*;
use burn_store::KeyRemapper;

use crate::checkpoint::error::LoadErrorKind;

pub(super) type StateDict = BTreeMap<String, Saved>;

/// A tensor that is read only if the module needs it.
#[derive(Clone)]
pub(super) struct Saved {
    pub shape: Vec<usize>,
    pub read: Rc<dyn Fn() -> Result<TensorData, LoadErrorKind>>,
}

/// Adds a renamed tensor. Two of one name are an error only if the module needs that name.
pub(super) fn insert_renamed(tensors: &mut StateDict, name: String, mut saved: Saved) {
    if tensors.contains_key(&name) {
        saved.read = Rc::new(|| Err(LoadErrorKind::Duplicate));
    }
    tensors.insert(name, saved);
}

pub(super) fn renamed(name: &str, renames: &KeyRemapper) -> String {
    renames.patterns.iter().fold(name.into(), |name: String, (pattern, replacement)| {
        pattern.replace_all(&name, replacement.as_str()).into_owned()
    })
}
