//! Activations, as every kernel applies them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use convkit_geometry::Activation;
use convkit_geometry::activation::Function;
use cubecl::prelude::*;

use crate::argument::{Real, real};
use crate::non_finite::is_nan;

/// The standard normal distribution's density at 0.
const PEAK_DENSITY: Real = Real::new(FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0);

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
        Function::Relu6 => clamped::<A>(x, zero, A::from_int(6)),
        Function::Gelu => x * normal_share::<A>(x),
        Function::HardSwish => {
            let six = A::from_int(6);
            x * (clamped::<A>(x + A::from_int(3), zero, six) / six)
        }
        Function::Sigmoid => sigmoid::<A>(x),
        Function::Tanh => tanh::<A>(x),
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
        Function::Relu6 => select(x <= zero || x >= A::from_int(6), zero, grad),
        Function::Gelu => grad * (normal_share::<A>(x) + x * normal_density::<A>(x)),
        Function::HardSwish => {
            let three = A::from_int(3);
            let between = x / three + A::new(0.5);
            select(x <= -three, zero, select(x >= three, grad, grad * between))
        }
        Function::Sigmoid => {
            let gate = sigmoid::<A>(x);
            grad * gate * (one - gate)
        }
        Function::Tanh => {
            let value = tanh::<A>(x);
            grad * (one - value * value)
        }
    }
}

/// Never overflows, since a shader compiler may assume that no float is infinite.
#[cube]
pub(crate) fn sigmoid<A: Float>(x: A) -> A {
    let one = A::from_int(1);
    let small = (-x.abs()).exp();
    select(x < A::from_int(0), small, one) / (one + small)
}

/// Keeps a NaN, which the shader's own `clamp` need not.
#[cube]
fn clamped<A: Float>(x: A, least: A, most: A) -> A {
    select(is_nan::<A>(x), x, x.max(least).min(most))
}

/// Some drivers divide two exponentials, which overflow where the result is 1 anyway. That also
/// cancels near 0, where the Taylor series takes over.
#[cube]
fn tanh<A: Float>(x: A) -> A {
    let near = x - x * x * x / A::from_int(3) * (A::from_int(1) - x * x * A::new(0.4));
    let far = clamped::<A>(x, A::from_int(-20), A::from_int(20)).tanh();
    select(x.abs() < A::new(0.01), near, far)
}

/// The standard normal distribution's share below `x`.
#[cube]
fn normal_share<A: Float>(x: A) -> A {
    let half = A::new(0.5);
    let near = clamped::<A>(x, A::from_int(-40), A::from_int(40));
    half + half * (near * half.sqrt()).erf()
}

#[cube]
fn normal_density<A: Float>(x: A) -> A {
    let near = clamped::<A>(x, A::from_int(-40), A::from_int(40));
    (A::new(-0.5) * near * near).exp()
        * (A::new(comptime![PEAK_DENSITY.high]) + A::new(comptime![PEAK_DENSITY.low]))
}
