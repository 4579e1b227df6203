//! Norm and activation workloads. Each input is seen as `[batch, channels, positions]`.

use std::any::Any;

use anyhow::{Result, ensure};
use burn::backend::Autodiff;
use burn::module::AutodiffModule;
use burn::prelude::*;
use burn::tensor::activation as burns;
use burn_convkit::{ConvkitBackend, ops};
use convkit_harness::backward_from;
use convkit_workloads::activation_named;
use convkit_workloads::layer::{ActivationLayer, Glu, Norm};

use crate::burns_layers::{BurnsNorm, burns_activation};
use crate::norm::NormLayer;
use crate::operator::{DENSE_PASSES, Tensors, bytes, leaf, operator, random};
use crate::timing::{Operator, Subject, Work};

/// The axes before `axis`, that one, and those after it.
fn around(shape: &[usize], axis: usize) -> Result<[usize; 3]> {
    ensure!(axis < shape.len(), "the input {shape:?} has no axis {axis}");
    Ok([shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product()])
}

fn subject(ours: Operator, burn: Operator, input: &[usize], output: &[usize]) -> Subject {
    let work =
        Work::BytesAndInput { forward: bytes([input, output]), input: bytes([input, input]) / 2.0 };
    Subject { passes: DENSE_PASSES, ours, burn: Some(burn), work }
}

pub fn norm_subject<B: ConvkitBackend>(layer: &Norm, device: &B::Device) -> Result<Subject> {
    let shape @ [_, channels, _] = around(&layer.input, 1)?;
    let groups = layer.groups.unwrap_or(1);
    let ours = NormLayer::<Autodiff<B>>::new(layer.norm, channels, groups, device);
    let ours = layer_operator(ours, NormLayer::forward, NormLayer::forward, shape, device);
    let burn = BurnsNorm::<Autodiff<B>>::new(layer.norm, channels, groups, device);
    let burn = layer_operator(burn, BurnsNorm::forward, BurnsNorm::forward, shape, device);
    Ok(subject(ours, burn, &shape, &shape))
}

type Forward<M, B> = fn(&M, Tensor<B, 3>) -> Tensor<B, 3>;

/// The forward pass is that of inference, so a batch norm then has fixed moments.
fn layer_operator<B: Backend, M: AutodiffModule<Autodiff<B>> + 'static>(
    layer: M,
    plain: Forward<M::InnerModule, B>,
    tracked: Forward<M, Autodiff<B>>,
    shape: [usize; 3],
    device: &B::Device,
) -> Operator {
    let [input, grad] = [(); 2].map(|()| random::<B, 3>(shape, device));
    let inner = layer.valid();
    Box::new(move |pass| -> Box<dyn Any> {
        if pass.has_gradients() {
            Box::new(backward_from(tracked(&layer, leaf(input.clone())), grad.clone()))
        } else {
            Box::new(plain(&inner, input.clone()))
        }
    })
}

pub fn activation_subject<B: ConvkitBackend>(
    layer: &ActivationLayer,
    device: &B::Device,
) -> Result<Subject> {
    let shape = around(&layer.input, 0)?;
    let activation = activation_named(Some(&layer.activation))?;
    let tensors = Tensors::<B, _, _, _>::random([shape], None, shape, device);
    let ours = operator!(tensors, move |[x], _| ops::activate(x, activation));
    let burn = operator!(tensors, move |[x], _| burns_activation(x, activation));
    Ok(subject(ours, burn, &shape, &shape))
}

pub fn glu_subject<B: ConvkitBackend>(glu: &Glu, device: &B::Device) -> Result<Subject> {
    let input @ [outer, len, inner] = around(&glu.input, glu.axis)?;
    ensure!(len.is_multiple_of(2), "the axis is {len} long; it must be even");
    let output = [outer, len / 2, inner];
    let tensors = Tensors::<B, _, _, _>::random([input], None, output, device);
    let ours = operator!(tensors, |[x], _| ops::glu(x, 1));
    let burn = operator!(tensors, |[x], _| burns::glu(x, 1));
    Ok(subject(ours, burn, &input, &output))
}
