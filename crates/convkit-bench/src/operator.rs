//! A dense function as the passes that are timed.

use anyhow::{Context, Result};
use burn::backend::Autodiff;
use burn::prelude::*;
use burn::tensor::Distribution;
use convkit_harness::backward_from;

use crate::timing::{Operator, Pass};

type Tracked<B, const D: usize> = Tensor<Autodiff<B>, D>;

/// Makes an [`Operator`] of one closure, which is compiled with and without `Autodiff`.
macro_rules! operator {
    ($operands:expr, $grad:expr, $function:expr) => {
        $crate::operator::passes($operands.clone(), $grad.clone(), $function, $function)
    };
}
pub(crate) use operator;

pub fn passes<B: Backend, const N: usize, const I: usize, const O: usize>(
    operands: [Tensor<B, I>; N],
    grad: Tensor<B, O>,
    plain: impl Fn([Tensor<B, I>; N]) -> Tensor<B, O> + 'static,
    tracked: impl Fn([Tracked<B, I>; N]) -> Tracked<B, O> + 'static,
) -> Operator {
    Box::new(move |pass| match pass {
        Pass::Cold | Pass::Forward => Box::new(plain(operands.clone())),
        Pass::Train => {
            let leaves = operands.clone().map(|leaf| Tensor::from_inner(leaf).require_grad());
            let output = tracked(leaves.clone());
            let (kept, grads) = (output.clone().inner(), backward_from(output, grad.clone()));
            Box::new((kept, leaves.map(|leaf| leaf.grad(&grads).expect("a tracked leaf"))))
        }
    })
}

pub fn random<B: Backend, const D: usize>(shape: [usize; D], device: &B::Device) -> Tensor<B, D> {
    Tensor::random(shape, Distribution::Uniform(-1.0, 1.0), device)
}

pub fn array<const N: usize>(name: &str, values: &[usize]) -> Result<[usize; N]> {
    values.try_into().with_context(|| format!("the {name} is {values:?}; it must have {N} entries"))
}

/// Of tensors of these shapes in f32.
pub fn bytes(shapes: [&[usize]; 2]) -> f64 {
    shapes.iter().map(|shape| shape.iter().product::<usize>() * size_of::<f32>()).sum::<usize>()
        as f64
}
