//! A network's description.

#![allow(missing_docs, reason = "each is the key or the value of its name in the file")]

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::layer::NormKind;

/// Of every group norm.
pub const GROUPS: usize = 8;

#[derive(Deserialize)]
pub struct Spec {
    pub input: Vec<usize>,
    pub train_batch: usize,
    /// Node 0 is the input, so these count from 1.
    pub nodes: Vec<NodeSpec>,
}

/// `activation(norm(op(from)) + residual)`.
#[derive(Deserialize)]
pub struct NodeSpec {
    #[serde(flatten)]
    pub op: NodeOp,
    pub from: Vec<usize>,
    pub norm: Option<NormKind>,
    pub residual: Option<usize>,
    pub activation: Option<String>,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum NodeOp {
    Conv(ConvSpec),
    ConvTranspose(ConvSpec),
    MaxPool { kernel: Vec<usize>, stride: Vec<usize>, padding: Vec<usize> },
    GlobalAvgPool,
    Resize { scale: Scale, mode: String },
    Cat,
    Add,
    Norm,
    Activation,
}

#[derive(Deserialize)]
pub struct ConvSpec {
    pub channels: usize,
    pub kernel: Vec<usize>,
    pub stride: Vec<usize>,
    pub padding: Vec<usize>,
    pub dilation: Vec<usize>,
    pub groups: usize,
    pub bias: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Scale {
    All(f64),
    PerAxis(Vec<f64>),
}

impl Scale {
    pub fn per_axis<const N: usize>(&self) -> Result<[f64; N]> {
        match self {
            Self::All(scale) => Ok([*scale; N]),
            Self::PerAxis(scales) => {
                scales[..].try_into().with_context(|| format!("the scale must have {N} entries"))
            }
        }
    }
}

impl NodeSpec {
    /// The nodes whose values it reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.from.iter().copied().chain(self.residual)
    }
}

impl Spec {
    /// The channels of each node, the input first. Fails unless each reads only earlier ones.
    pub fn channels(&self) -> Result<Vec<usize>> {
        ensure!(!self.nodes.is_empty(), "there are no nodes");
        let mut channels = vec![*self.input.get(1).context("the input has no channels")?];
        for node in &self.nodes {
            let number = channels.len();
            ensure!(
                !node.from.is_empty() && node.reads().all(|source| source < number),
                "node {number} must read at least one node, and only earlier ones"
            );
            channels.push(match &node.op {
                NodeOp::Conv(conv) | NodeOp::ConvTranspose(conv) => conv.channels,
                NodeOp::Cat => node.from.iter().map(|&source| channels[source]).sum(),
                _ => channels[node.from[0]],
            });
        }
        Ok(channels)
    }

    /// Has `compute` give each node's value from its number, its sources and its residual. Each value
    /// is freed after its last use, as in written code.
    pub fn walk<T: Clone>(
        &self,
        input: T,
        mut compute: impl FnMut(usize, &NodeSpec, Vec<T>, Option<T>) -> Result<T>,
    ) -> Result<T> {
        let last_readers = self.last_readers();
        let mut values = vec![Some(input)];
        for (number, node) in (1..).zip(&self.nodes) {
            let value =
                |source: usize| values[source].clone().expect("a value that is still needed");
            let sources = node.from.iter().copied().map(value).collect();
            let residual = node.residual.map(value);
            for source in node.reads().filter(|&source| last_readers[source] == number) {
                values[source] = None;
            }
            let output = compute(number, node, sources, residual);
            values.push(Some(output.with_context(|| format!("node {number}"))?));
        }
        values.pop().flatten().context("there are no nodes")
    }

    /// For each node, the last one that reads it.
    fn last_readers(&self) -> Vec<usize> {
        let mut last = vec![0; self.nodes.len() + 1];
        for (number, node) in (1..).zip(&self.nodes) {
            node.reads().for_each(|source| last[source] = number);
        }
        last
    }
}
