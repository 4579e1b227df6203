//! A network in Burn's own operators. It takes ours only to pool or resize other than in 2D.

use anyhow::{Result, bail};
use burn::prelude::*;
use burn::tensor::ops::{ConvOptions, ConvTransposeOptions, InterpolateMode, InterpolateOptions};
use burn::tensor::{TensorPrimitive, module};
use burn_convkit::ConvkitBackend;
use convkit_workloads::activation_named;
use convkit_workloads::network::{ConvSpec, GROUPS, NodeOp, NodeSpec, Spec};

use super::conv::per_axis;
use super::model::{Model, without_parameters};
use crate::burns_layers::{BurnsNorm, burns_activation};
use crate::operator::{array, random};

pub struct BurnsNetwork<B: Backend> {
    /// One for each listed node.
    nodes: Vec<Node<B>>,
}

struct Node<B: Backend> {
    /// The weight, of whatever rank, and the bias.
    conv: Option<(TensorPrimitive<B>, Option<Tensor<B, 1>>)>,
    norm: Option<BurnsNorm<B>>,
}

impl<B: ConvkitBackend> Model<B> for BurnsNetwork<B> {
    fn new(spec: &Spec, device: &B::Device) -> Result<Self> {
        let channels = spec.channels()?;
        let node = |(node, &outputs): (&NodeSpec, &usize)| {
            let inputs = channels[node.from[0]];
            let conv = match &node.op {
                NodeOp::Conv(conv) => Some(parameters(conv, [outputs, inputs], device)),
                NodeOp::ConvTranspose(conv) => Some(parameters(conv, [inputs, outputs], device)),
                _ => None,
            };
            Node { conv, norm: node.norm.map(|kind| BurnsNorm::new(kind, outputs, GROUPS, device)) }
        };
        Ok(Self { nodes: spec.nodes.iter().zip(&channels[1..]).map(node).collect() })
    }

    fn forward<const D: usize, const N: usize>(
        &self,
        spec: &Spec,
        input: Tensor<B, D>,
    ) -> Result<Tensor<B, D>> {
        spec.walk(input, |number, node, sources, residual| {
            let Node { conv, norm } = &self.nodes[number - 1];
            let mut x = match (&node.op, conv) {
                (NodeOp::Conv(spec), Some(parameters)) => {
                    convolve(spec, parameters, false, &sources[0])?
                }
                (NodeOp::ConvTranspose(spec), Some(parameters)) => {
                    convolve(spec, parameters, true, &sources[0])?
                }
                (op, _) => pool_or_join::<B, D, N>(op, sources)?,
            };
            if let Some(norm) = norm {
                let shape = x.dims();
                x = norm.forward(x.flatten(2, D - 1)).reshape(shape);
            }
            let x = residual.into_iter().fold(x, Tensor::add);
            Ok(burns_activation(x, activation_named(node.activation.as_deref())?))
        })
    }
}

fn parameters<B: Backend>(
    conv: &ConvSpec,
    [filters, channels]: [usize; 2],
    device: &B::Device,
) -> (TensorPrimitive<B>, Option<Tensor<B, 1>>) {
    let shape = [&[filters, channels / conv.groups], &conv.kernel[..]].concat();
    let fan_in: usize = shape[1..].iter().product();
    let values = random::<B, 1>([filters * fan_in], device) / (fan_in as f64).sqrt();
    let weight = B::float_detach(B::float_reshape(values.into_primitive().tensor(), shape.into()));
    let bias = conv.bias.then(|| random([conv.channels], device).require_grad());
    (TensorPrimitive::Float(B::float_set_require_grad(weight, true)), bias)
}

/// The same tensor, whose rank the compiler cannot see to be `R`.
fn as_rank<B: Backend, const D: usize, const R: usize>(tensor: Tensor<B, D>) -> Tensor<B, R> {
    Tensor::from_primitive(tensor.into_primitive())
}

fn convolve<B: Backend, const D: usize>(
    spec: &ConvSpec,
    (weight, bias): &(TensorPrimitive<B>, Option<Tensor<B, 1>>),
    transposed: bool,
    x: &Tensor<B, D>,
) -> Result<Tensor<B, D>> {
    macro_rules! with_axes {
        ($axes:literal, $conv:ident, $conv_transpose:ident) => {{
            let [_, stride, dilation, padding] = per_axis::<$axes>(spec)?;
            let x = as_rank(x.clone());
            let weight = Tensor::from_primitive(weight.clone());
            as_rank(if transposed {
                let options =
                    ConvTransposeOptions::new(stride, padding, [0; $axes], dilation, spec.groups);
                module::$conv_transpose(x, weight, bias.clone(), options)
            } else {
                let options = ConvOptions::new(stride, padding, dilation, spec.groups);
                module::$conv(x, weight, bias.clone(), options)
            })
        }};
    }
    Ok(match D {
        3 => with_axes!(1, conv1d, conv_transpose1d),
        4 => with_axes!(2, conv2d, conv_transpose2d),
        5 => with_axes!(3, conv3d, conv_transpose3d),
        _ => bail!("the input has {D} axes; it must have 3 to 5"),
    })
}

fn pool_or_join<B: ConvkitBackend, const D: usize, const N: usize>(
    op: &NodeOp,
    mut sources: Vec<Tensor<B, D>>,
) -> Result<Tensor<B, D>> {
    let mut image = || as_rank::<B, D, 4>(sources.remove(0));
    Ok(match op {
        NodeOp::Cat => Tensor::cat(sources, 1),
        NodeOp::GlobalAvgPool if N == 2 => as_rank(module::adaptive_avg_pool2d(image(), [1; 2])),
        NodeOp::MaxPool { kernel, stride, padding } if N == 2 => {
            let [kernel, stride, padding] =
                [array("kernel", kernel)?, array("stride", stride)?, array("padding", padding)?];
            as_rank(module::max_pool2d(image(), kernel, stride, padding, [1; 2], false))
        }
        NodeOp::Resize { scale, mode } if N == 2 => {
            let image = image();
            let scales = scale.per_axis::<2>()?;
            let size =
                std::array::from_fn(|axis| (image.dims()[2 + axis] as f64 * scales[axis]) as usize);
            let mode =
                if mode == "linear" { InterpolateMode::Bilinear } else { InterpolateMode::Nearest };
            as_rank(module::interpolate(
                image,
                size,
                InterpolateOptions::new(mode).with_align_corners(false),
            ))
        }
        _ => without_parameters::<B, D, N>(op, sources)?,
    })
}
