//! The passes of a network's nodes, fused as the public layers fuse them.

use std::collections::HashSet;

use anyhow::Result;
use convkit_geometry::cat::Cat;
use convkit_geometry::resample::{self, Target};
use convkit_geometry::{Activation, Op};
use convkit_workloads::activation_named;
use convkit_workloads::layer::{NormKind, Pool};
use convkit_workloads::network::{GROUPS, NodeOp, NodeSpec, Scale, Spec};

use super::layer::{Layer, Pass};
use super::operators::{self, EPSILON, NormLayer, output_shape};

/// Each node at the batch of inference and at that of training, less the passes that repeat.
pub fn network_layers(name: &str, spec: &Spec) -> Result<Vec<Layer>> {
    // This checks that each node reads only earlier ones.
    spec.channels()?;
    let batch = [&[spec.train_batch], &spec.input[1..]].concat();
    let mut all = layers(&format!("{name}/infer"), spec, spec.input.clone(), false)?;
    all.extend(layers(&format!("{name}/train"), spec, batch, true)?);
    let mut seen = HashSet::new();
    for layer in &mut all {
        layer.passes.retain(|pass| seen.insert(format!("{:?}", pass.ops)));
    }
    Ok(all)
}

fn layers(prefix: &str, spec: &Spec, input: Vec<usize>, training: bool) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    spec.walk(input, |number, node, sources, _| {
        let steps = steps(node, &sources, training)?;
        let output = steps.iter().flatten().last().map_or(sources[0].clone(), output_shape);
        let mut passes = Vec::new();
        for (index, ops) in steps.into_iter().enumerate() {
            // Nothing needs the gradient of the network's input.
            let wants_input = index > 0 || node.from != [0];
            match training {
                true => passes.extend(Pass::training(ops, wants_input)),
                false => passes.push(Pass::forward(ops)),
            }
        }
        layers.push(Layer { name: format!("{prefix}/{number}"), passes });
        Ok(output)
    })?;
    Ok(layers)
}

/// The operators of the node's forward passes: its own, then what that could not fuse.
fn steps(node: &NodeSpec, sources: &[Vec<usize>], training: bool) -> Result<Vec<Vec<Op>>> {
    let activation = activation_named(node.activation.as_deref())?;
    let residual = node.residual.is_some();
    let own = own_operator(&node.op, sources)?;
    let has_fixed_norm = node.norm == Some(NormKind::Batch) && !training;
    if let Some(Op::Conv(mut conv)) = own
        && (node.norm.is_none() || has_fixed_norm)
    {
        conv.epilogue.norm = has_fixed_norm.then_some(EPSILON);
        conv.epilogue.residual = residual;
        conv.epilogue.activation = activation;
        return Ok(vec![vec![conv.into()]]);
    }

    let shape = own.as_ref().map_or(sources[0].clone(), output_shape);
    let mut steps: Vec<_> = own.into_iter().map(|op| vec![op]).collect();
    if let Some(kind) = node.norm {
        steps.push(NormLayer { kind, groups: GROUPS, residual, activation }.ops(&shape, training)?);
    } else if activation != Activation::Identity {
        steps.push(vec![operators::activate(&shape, activation)]);
    }
    Ok(steps)
}

/// Nothing if Burn computes it, or it is only a norm or an activation.
fn own_operator(op: &NodeOp, sources: &[Vec<usize>]) -> Result<Option<Op>> {
    let input = &sources[0];
    let axes = input.len() - 2;
    Ok(Some(match op {
        NodeOp::Conv(spec) => operators::conv(spec, input, false)?.into(),
        NodeOp::ConvTranspose(spec) => operators::conv(spec, input, true)?.into(),
        NodeOp::MaxPool { kernel, stride, padding } => {
            let [input, kernel, stride, padding] = [input, kernel, stride, padding].map(Vec::clone);
            operators::max_pool(&Pool { input, kernel, stride, padding })?
        }
        NodeOp::GlobalAvgPool => {
            operators::resample(resample::adaptive_average(&vec![1; axes], input)?)
        }
        NodeOp::Resize { scale, mode } => {
            let scales = match scale {
                Scale::All(scale) => vec![*scale; axes],
                Scale::PerAxis(scales) => scales.clone(),
            };
            operators::resize(input, Target::Scale(scales), mode)?
        }
        NodeOp::Cat => Cat::new(sources, 1).into(),
        NodeOp::Add | NodeOp::Norm | NodeOp::Activation => return Ok(None),
    }))
}
