//! Activations, as every kernel applies them.

use convkit_geometry::Activation;
use convkit_geometry::activation::Function;
use cubecl::prelude::*;

use crate::argument::{Real, real};
use crate::non_finite::is_nan;

/// An [`Activation`] in a kernel. The function picks the shader, and the slope is an argument.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct CubeActivation {
    slope: Real,
    #[cube(comptime)]
    pub function: Function,
}

pub(crate) fn activation_arg<R: Runtime>(activation: Activation) -> CubeActivationLaunch<R> {
    let (function, slope) = Function::and_slope(activation);
    CubeActivationLaunch::new(Real::new(slope).arg(), function)
}

#[cube]
pub(crate) fn activate<A: Float>(x: A, activation: &CubeActivation) -> A {
    value_of::<A>(x, activation.slope, comptime![activation.function])
}

/// The gradient of `x`, given that of its activation.
#[cube]
pub(crate) fn chain<A: Float>(x: A, grad: A, activation: &CubeActivation) -> A {
    gradient_of::<A>(x, grad, activation.slope, comptime![activation.function])
}

#[cube]
fn value_of<A: Float>(x: A, slope: Real, #[comptime] function: Function) -> A {
    let zero = A::from_int(0);
    match function {
        Function::Identity => x,
        // Without the second test this may be compiled to a maximum, which turns NaN into 0.
        Function::Relu => select(x < zero && !is_nan::<A>(x), zero, x),
        Function::LeakyRelu => select(x < zero, x * real::<A>(slope), x),
        Function::Silu => x * sigmoid::<A>(x),
    }
}

#[cube]
fn gradient_of<A: Float>(x: A, grad: A, slope: Real, #[comptime] function: Function) -> A {
    let zero = A::from_int(0);
    let one = A::from_int(1);
    match function {
        Function::Identity => grad,
        Function::Relu => select(x <= zero, zero, grad),
        Function::LeakyRelu => select(x <= zero, grad * real::<A>(slope), grad),
        Function::Silu => {
            let gate = sigmoid::<A>(x);
            grad * gate * (one + x * (one - gate))
        }
    }
}

/// Never overflows, since a shader compiler may assume that no float is infinite.
#[cube]
fn sigmoid<A: Float>(x: A) -> A {
    let one = A::from_int(1);
    let small = (-x.abs()).exp();
    select(x < A::from_int(0), small, one) / (one + small)
}
