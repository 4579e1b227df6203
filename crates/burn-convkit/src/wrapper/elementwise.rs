//! Arithmetic and activations, with broadcasting. Each works in place on an operand that is not shared.

use burn::tensor::{DType, Element, Scalar, Shape, bf16, f16};
use convkit_cpu::strided::{Function, Strided, View};
use convkit_cpu::{Context, Float};

use super::inner::StridedTensor;
use super::layout::{computed_in, is_large, suits_inner_loop, view};
use crate::backend::cpu::timed;
use crate::backend::host::adopt_floats;

/// `function` of `x` alone.
pub(super) fn unary<Host: StridedTensor>(function: Function, x: &mut Host) -> Option<Host> {
    with_scalar(function, x, 0.into())
}

/// `function` of `x` and one number.
pub(super) fn with_scalar<Host: StridedTensor>(
    function: Function,
    x: &mut Host,
    y: Scalar,
) -> Option<Host> {
    let shape = Some(x.shape()).filter(is_large)?;
    if is_cheap(function) && suits_inner_loop(x) {
        return None;
    }
    computed_in!(x.dtype(), |T| {
        let y = T::from_f64(y.elem());
        map(function, x, &View::repeated(&y, shape.num_elements()), &shape)
    })
}

/// As [`with_scalar`] for `+`, `-`, `*` and `/`, before which `Flex` rounds the number to a half type.
pub(super) fn arithmetic<Host: StridedTensor>(
    function: Function,
    x: &mut Host,
    y: Scalar,
) -> Option<Host> {
    let y = match x.dtype() {
        DType::F16 => f16::from_f32(y.elem()).to_f64().into(),
        DType::BF16 => bf16::from_f32(y.elem()).to_f64().into(),
        _ => y,
    };
    with_scalar(function, x, y)
}

/// `function` of `x` and `y`.
pub(super) fn binary<Host: StridedTensor>(
    function: Function,
    x: &mut Host,
    y: &mut Host,
) -> Option<Host> {
    let shape = broadcast(&x.shape(), &y.shape()).filter(is_large)?;
    let suits_inner = x.shape() == y.shape() && suits_inner_loop(x) && suits_inner_loop(y);
    if x.dtype() != y.dtype() || (is_cheap(function) && suits_inner) {
        return None;
    }
    computed_in!(x.dtype(), |T| match function.swapped() {
        Some(swapped) if room::<T>(x, &shape).is_none() && room::<T>(y, &shape).is_some() => {
            map::<T, _>(swapped, y, &view(x, &shape)?, &shape)
        }
        _ => map::<T, _>(function, x, &view(y, &shape)?, &shape),
    })
}

/// Only a square or a cube, of which norms and the approximate GELU are made.
pub(super) fn power<Host: StridedTensor>(x: &mut Host, exponent: Scalar) -> Option<Host> {
    match exponent.elem::<f64>() {
        2.0 => unary(Function::Square, x),
        3.0 => unary(Function::Cube, x),
        _ => None,
    }
}

/// Bounds that are out of order are the inner backend's to judge.
pub(super) fn clamp<Host: StridedTensor>(x: &mut Host, low: Scalar, high: Scalar) -> Option<Host> {
    let [low, high] = [low, high].map(|bound| bound.elem::<f64>());
    (low <= high).then(|| unary(Function::Clamp(low, high), x))?
}

/// `function`, which is to bound `x` on one side, unless the bound is NaN.
pub(super) fn bound<Host: StridedTensor>(
    function: Function,
    x: &mut Host,
    bound: Scalar,
) -> Option<Host> {
    (!bound.elem::<f64>().is_nan()).then(|| with_scalar(function, x, bound))?
}

/// Whether the inner backend computes it without calling the maths library for each element.
fn is_cheap(function: Function) -> bool {
    !matches!(function, Function::Activate(_) | Function::ActivationGrad(_) | Function::Cube)
}

fn map<T: Strided + Element, Host: StridedTensor>(
    function: Function,
    x: &mut Host,
    y: &View<T>,
    shape: &Shape,
) -> Option<Host> {
    let context = Context::current();
    if let Some(values) = room(x, shape) {
        timed("MapInPlace", || T::map_in_place(&context, function, values, y));
        return Some(x.clone());
    }
    let x = view(x, shape)?;
    Some(adopt_floats(timed("Map", || T::map(&context, function, &x, y)), shape))
}

/// The values of `tensor`, if a result of this `shape` may overwrite them.
fn room<'a, T: Strided + Element>(
    tensor: &'a mut impl StridedTensor,
    shape: &Shape,
) -> Option<&'a mut [T]> {
    (tensor.dtype() == T::dtype() && tensor.shape() == *shape).then_some(tensor)?.unshared()
}

/// The shape of the result, if the operands fit together.
fn broadcast(x: &Shape, y: &Shape) -> Option<Shape> {
    let mut shape = (x.num_dims() == y.num_dims()).then(|| x.clone())?;
    for (len, &other) in shape.iter_mut().zip(y.iter()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return None;
        }
    }
    Some(shape)
}
