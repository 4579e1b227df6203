//! The workload file.

use std::path::Path;

use anyhow::{Context, Result};
use burn_convkit::ConvkitBackend;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::columns::Columns;
use crate::conv::Conv;
use crate::layers::{ActivationLayer, Glu, Norm};
use crate::pools::{Pool, Resize};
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
    MaxPool(Pool),
    AvgPool(Pool),
    AdaptiveAvgPool(Resize),
    Resize(Resize),
    Norm(Norm),
    Activation(ActivationLayer),
    Glu(Glu),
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
            Self::MaxPool(pool) => pool.subject::<B>(true, device),
            Self::AvgPool(pool) => pool.subject::<B>(false, device),
            Self::AdaptiveAvgPool(resize) | Self::Resize(resize) => resize.subject::<B>(device),
            Self::Norm(norm) => norm.subject::<B>(device),
            Self::Activation(layer) => layer.subject::<B>(device),
            Self::Glu(glu) => glu.subject::<B>(device),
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
    match path {
        Some(path) => read_entries(path, filter),
        None => entries(include_str!("../workloads.json"), filter),
    }
}

/// The entries of a JSON file whose name contains `filter`.
pub fn read_entries<T: DeserializeOwned>(path: &Path, filter: &str) -> Result<Vec<(String, T)>> {
    let text =
        std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    entries(&text, filter)
}

fn entries<T: DeserializeOwned>(text: &str, filter: &str) -> Result<Vec<(String, T)>> {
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

#[test]
fn the_listed_layers_are_workloads() {
    assert!(entries::<Workload>(include_str!("../layers.json"), "").unwrap().len() > 20);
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
