//! Activations as functions.

use burn::prelude::*;
use convkit_geometry::activation::{Activate, Activation};
use convkit_geometry::glu::Glu;
use convkit_geometry::operator::{Input, Spec};

use crate::backend::{ConvkitBackend, Runner};
use crate::call::call;
use crate::operands::{or_panic, primitive, tensor};

/// The [`Activation`] of each value. After a convolution or a norm, [`Then`](crate::ops::Then) saves
/// this pass over memory.
///
/// # Panics
///
/// If the tensor is too large for the device.
///
/// # Example
///
/// ```
/// use burn::{backend::Flex, prelude::*};
/// use burn_convkit::{Activation, ops::activate};
///
/// let x = Tensor::<Flex, 1>::from_floats([-1., 2., 7.], &Default::default());
/// assert_eq!(activate(x, Activation::Relu6).into_data().to_vec::<f32>().unwrap(), [0., 2., 6.]);
/// ```
#[track_caller]
pub fn activate<B: ConvkitBackend, const D: usize>(
    input: Tensor<B, D>,
    activation: Activation,
) -> Tensor<B, D> {
    activated(&Runner::kernels(), input, activation)
}

/// The gated linear unit: the first half of `axis`, times the sigmoid of its second half.
///
/// # Panics
///
/// If the input has no such axis, that has an odd length, or the tensor is too large for the device.
#[track_caller]
pub fn glu<B: ConvkitBackend, const D: usize>(input: Tensor<B, D>, axis: usize) -> Tensor<B, D> {
    gated(&Runner::kernels(), input, axis)
}

#[track_caller]
pub(crate) fn activated<B: Backend, const D: usize>(
    runner: &Runner<B>,
    input: Tensor<B, D>,
    activation: Activation,
) -> Tensor<B, D> {
    if activation == Activation::Identity {
        return input;
    }
    let operator = Activate { activation, spec: Spec::elementwise(input.dims()) };
    tensor(call(runner, "activate", operator, Input { input: primitive(input) }).output)
}

#[track_caller]
pub(super) fn gated<B: Backend, const D: usize>(
    runner: &Runner<B>,
    input: Tensor<B, D>,
    axis: usize,
) -> Tensor<B, D> {
    let operator = or_panic(Glu::new(&input.dims(), axis));
    tensor(call(runner, "glu", operator, Input { input: primitive(input) }).output)
}
