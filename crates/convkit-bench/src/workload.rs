//! The workload file.

use std::path::Path;

use anyhow::{Context, Result};
use burn_convkit::ConvkitBackend;
use serde::Deserialize;

use crate::columns::Columns;
use crate::conv::Conv;
use crate::row::Row;
use crate::scans::Scan;
use crate::sparse::Sparse;
use crate::timing::Subject;

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Workload {
    Conv2d(Conv),
    Conv3d(Conv),
    ConvTranspose3d(Conv),
    RowConv(Row),
    Im2col(Columns),
    Col2im(Columns),
    SparseConv(Sparse),
    SparsePool(Sparse),
}

impl Workload {
    /// `gemm` keeps convolutions on the direct path, and `scans` replaces the generated scans.
    pub fn subject<B: ConvkitBackend>(
        &self,
        gemm: bool,
        scans: Option<&Path>,
        device: &B::Device,
    ) -> Result<Subject> {
        match self {
            Self::Conv2d(conv) => conv.conv2d::<B>(gemm, device),
            Self::Conv3d(conv) => conv.conv3d::<B>(gemm, device),
            Self::ConvTranspose3d(conv) => conv.conv_transpose3d::<B>(device),
            Self::RowConv(row) => row.subject::<B>(device),
            Self::Im2col(columns) => columns.subject::<B>(false, device),
            Self::Col2im(columns) => columns.subject::<B>(true, device),
            Self::SparseConv(sparse) => sparse.subject::<B>(true, scans, device),
            Self::SparsePool(sparse) => sparse.subject::<B>(false, scans, device),
        }
    }

    /// The voxels that a sparse workload runs on.
    pub fn scan(&self) -> Option<&Scan> {
        match self {
            Self::SparseConv(sparse) | Self::SparsePool(sparse) => Some(&sparse.scan),
            _ => None,
        }
    }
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

#[test]
fn every_built_in_workload_can_be_set_up() {
    for (name, workload) in load(None, "").unwrap() {
        if let Err(error) =
            workload.subject::<burn::backend::Flex>(false, None, &Default::default())
        {
            panic!("{name}: {error:#}");
        }
    }
}
