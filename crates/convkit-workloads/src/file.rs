//! A JSON list of named entries.

use std::path::Path;

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

/// The entries of a JSON file whose name contains `filter`. The others need not be valid.
pub fn read_entries<T: DeserializeOwned>(path: &Path, filter: &str) -> Result<Vec<(String, T)>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    entries(&text, filter)
}

/// As [`read_entries`], from the file's text.
pub fn entries<T: DeserializeOwned>(text: &str, filter: &str) -> Result<Vec<(String, T)>> {
    let all: Vec<serde_json::Value> =
        serde_json::from_str(text).context("the workloads are not a JSON list")?;
    let mut selected = Vec::new();
    for entry in all {
        let name =
            entry["name"].as_str().with_context(|| format!("a workload has no name: {entry}"))?;
        if name.contains(filter) {
            let workload = T::deserialize(&entry).with_context(|| format!("workload {name}"))?;
            selected.push((name.to_owned(), workload));
        }
    }
    Ok(selected)
}
