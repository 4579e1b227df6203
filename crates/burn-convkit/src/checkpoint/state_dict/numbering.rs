//! Which layer of a saved list belongs at which index of the module's.
//!
//! PyTorch's `Sequential` counts its activations, and a list in Burn often leaves them out.

use std::collections::{BTreeMap, BTreeSet};

/// The indices under which each list holds tensors, by the list's name and a dot.
type Lists = BTreeMap<String, BTreeSet<usize>>;

pub(super) struct Numbering {
    wanted: Lists,
    saved: Lists,
}

impl Numbering {
    /// From the names of the module's tensors and of the saved ones.
    pub fn new<'a>(
        wanted: impl Iterator<Item = &'a String>,
        saved: impl Iterator<Item = &'a String>,
    ) -> Self {
        Self { wanted: lists(wanted), saved: lists(saved) }
    }

    /// The saved name of a part of the module. A layer without tensors has none if its list is
    /// renumbered.
    pub fn saved_name(&self, name: &str) -> Option<String> {
        let mut own = String::new();
        let mut saved = String::new();
        for part in name.split('.') {
            let saved_part = match part.parse() {
                Ok(index) => self.saved_index(&own, &saved, index)?.to_string(),
                Err(_) => part.to_owned(),
            };
            own += &format!("{part}.");
            saved += &format!("{saved_part}.");
        }
        saved.pop();
        Some(saved)
    }

    fn saved_index(&self, own_list: &str, saved_list: &str, index: usize) -> Option<usize> {
        match (self.wanted.get(own_list), self.saved.get(saved_list)) {
            // With too few layers, the exact names give the clearer error.
            (Some(wanted), Some(saved))
                if !wanted.is_subset(saved) && wanted.len() <= saved.len() =>
            {
                let mut pairs = wanted.iter().zip(saved);
                pairs.find(|&(&own, _)| own == index).map(|(_, &saved)| saved)
            }
            _ => Some(index),
        }
    }
}

fn lists<'a>(names: impl Iterator<Item = &'a String>) -> Lists {
    let mut lists = Lists::new();
    for name in names {
        let mut start = 0;
        for part in name.split('.') {
            if let Ok(index) = part.parse() {
                lists.entry(name[..start].into()).or_default().insert(index);
            }
            start += part.len() + 1;
        }
    }
    lists
}
