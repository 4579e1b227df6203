//! A single operator's description.

#![allow(missing_docs, reason = "each is the key or the value of its name in the file")]

use serde::Deserialize;

use crate::scan::Scan;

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
    /// The voxels that a sparse workload runs on.
    pub fn scan(&self) -> Option<&Scan> {
        match self {
            Self::SparseConv(sparse) | Self::SparsePool(sparse) => Some(&sparse.scan),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
pub struct Conv {
    pub input: Vec<usize>,
    pub out_channels: usize,
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    pub groups: usize,
    #[serde(default)]
    pub bias: bool,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Row {
    pub input: [usize; 3],
    pub feature_first: bool,
    pub kernel: usize,
    pub padding: (usize, usize),
    #[serde(default)]
    pub bias: bool,
    #[serde(default)]
    pub silu: bool,
}

impl Row {
    pub fn channels(&self) -> usize {
        self.input[if self.feature_first { 1 } else { 2 }]
    }
}

#[derive(Deserialize)]
pub struct Columns {
    pub image: Vec<usize>,
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
}

#[derive(Deserialize)]
pub struct Pool {
    pub input: Vec<usize>,
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
}

/// Without a `mode`, it is an adaptive average pool.
#[derive(Deserialize)]
pub struct Resize {
    pub input: Vec<usize>,
    pub size: Vec<usize>,
    pub mode: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NormKind {
    Batch,
    Instance,
    Group,
    Channel,
}

#[derive(Deserialize)]
pub struct Norm {
    pub input: Vec<usize>,
    pub norm: NormKind,
    pub groups: Option<usize>,
}

#[derive(Deserialize)]
pub struct ActivationLayer {
    pub input: Vec<usize>,
    pub activation: String,
}

#[derive(Deserialize)]
pub struct Glu {
    pub input: Vec<usize>,
    pub axis: usize,
}

#[derive(Deserialize)]
pub struct Sparse {
    #[serde(flatten)]
    pub scan: Scan,
    pub channels: usize,
    pub kernel: usize,
    pub stride: usize,
}
