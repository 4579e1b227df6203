//! The workload file.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::columns::Columns;
use crate::conv::Conv;
use crate::row::Row;
use crate::sparse::Sparse;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Workload {
    Conv2d(Conv),
    Conv3d(Conv),
    RowConv(Row),
    Im2col(Columns),
    Col2im(Columns),
    SparseConv(Sparse),
    SparsePool(Sparse),
}

/// The workloads whose name contains `filter`. The others need not be of a known operator.
pub fn load(path: Option<&Path>, filter: &str) -> Result<Vec<(String, Workload)>> {
    let text = match path {
        Some(path) => std::fs::read_to_string(path)
            .with_context(|| format!("cannot read {}", path.display()))?,
        None => include_str!("../workloads.json").to_owned(),
    };
    let entries: Vec<serde_json::Value> =
        serde_json::from_str(&text).context("the workloads are not a JSON list")?;
    let mut workloads = Vec::new();
    for entry in entries {
        let name =
            entry["name"].as_str().with_context(|| format!("a workload has no name: {entry}"))?;
        if name.contains(filter) {
            workloads.push((
                name.to_owned(),
                Workload::deserialize(&entry).with_context(|| format!("workload {name}"))?,
            ));
        }
    }
    Ok(workloads)
}
