//! A network's layers, and its forward pass.

use anyhow::{Context, Result};
use burn::prelude::*;
use burn_convkit::ConvkitBackend;
use burn_convkit::ops::{self, MaxPoolOptions, ResizeOptions, Then};
use convkit_workloads::network::{GROUPS, NodeOp, NodeSpec, Spec};
use convkit_workloads::{activation_named, interpolate_mode_named};

use super::conv::ConvLayer;
use crate::norm::NormLayer;
use crate::operator::array;

/// A network in one library's layers.
pub trait Model<B: Backend>: Sized {
    fn new(spec: &Spec, device: &B::Device) -> Result<Self>;

    /// Of an input with `N` spatial axes.
    fn forward<const D: usize, const N: usize>(
        &self,
        spec: &Spec,
        input: Tensor<B, D>,
    ) -> Result<Tensor<B, D>>;
}

/// Its parameters have PyTorch's names, such as `nodes.7.conv.weight`.
#[derive(Module, Debug)]
pub struct Network<B: Backend> {
    /// The first stands for the input, and has no layers.
    nodes: Vec<Node<B>>,
}

#[derive(Module, Debug)]
struct Node<B: Backend> {
    conv: Option<ConvLayer<B>>,
    norm: Option<NormLayer<B>>,
}

impl<B: ConvkitBackend> Model<B> for Network<B> {
    fn new(spec: &Spec, device: &B::Device) -> Result<Self> {
        let channels = spec.channels()?;
        let mut nodes = vec![Node { conv: None, norm: None }];
        for (number, node) in (1..).zip(&spec.nodes) {
            let inputs = channels[node.from[0]];
            let conv = match &node.op {
                NodeOp::Conv(conv) => Some(ConvLayer::new(conv, inputs, false, device)),
                NodeOp::ConvTranspose(conv) => Some(ConvLayer::new(conv, inputs, true, device)),
                _ => None,
            };
            nodes.push(Node {
                conv: conv.transpose().with_context(|| format!("node {number}"))?,
                norm: node.norm.map(|kind| NormLayer::new(kind, channels[number], GROUPS, device)),
            });
        }
        Ok(Self { nodes })
    }

    fn forward<const D: usize, const N: usize>(
        &self,
        spec: &Spec,
        input: Tensor<B, D>,
    ) -> Result<Tensor<B, D>> {
        spec.walk(input, |number, node, sources, residual| {
            self.nodes[number].forward::<D, N>(node, sources, residual)
        })
    }
}

impl<B: ConvkitBackend> Node<B> {
    fn forward<const D: usize, const N: usize>(
        &self,
        spec: &NodeSpec,
        sources: Vec<Tensor<B, D>>,
        residual: Option<Tensor<B, D>>,
    ) -> Result<Tensor<B, D>> {
        let mut then = self.norm.as_ref().map_or_else(Then::new, NormLayer::then);
        if let Some(residual) = residual {
            then = then.add(residual);
        }
        let then = then.activate(activation_named(spec.activation.as_deref())?);
        let x = without_parameters::<B, D, N>(&spec.op, sources)?;
        Ok(match &self.conv {
            Some(conv) => conv.forward_fused(x, then),
            None => then.apply(x),
        })
    }
}

/// The result of `op`, or its input if it is a layer.
pub fn without_parameters<B: ConvkitBackend, const D: usize, const N: usize>(
    op: &NodeOp,
    mut sources: Vec<Tensor<B, D>>,
) -> Result<Tensor<B, D>> {
    let x = sources.remove(0);
    Ok(match op {
        NodeOp::MaxPool { kernel, stride, padding } => {
            let options = MaxPoolOptions::new(array::<N>("kernel", kernel)?)
                .with_stride(array("stride", stride)?)
                .with_padding(array::<N>("padding", padding)?);
            ops::max_pool(x, options)
        }
        NodeOp::GlobalAvgPool => ops::adaptive_avg_pool(x, [1; N]),
        NodeOp::Resize { scale, mode } => {
            let options = ResizeOptions::by_scale(scale.per_axis::<N>()?);
            ops::resize(x, options.with_mode(interpolate_mode_named(mode)?))
        }
        NodeOp::Cat => ops::cat([x].into_iter().chain(sources).collect(), 1),
        NodeOp::Add => sources.into_iter().fold(x, Tensor::add),
        NodeOp::Conv(_) | NodeOp::ConvTranspose(_) | NodeOp::Norm | NodeOp::Activation => x,
    })
}
