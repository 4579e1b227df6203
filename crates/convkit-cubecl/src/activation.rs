//! Activations. Their kind picks the shader, and a slope is an argument.

use convkit_geometry::Activation;
use cubecl::prelude::*;

use crate::argument::{Real, real};
use crate::non_finite::is_nan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Identity,
    Relu,
    LeakyRelu,
    Silu,
}

pub(crate) fn kind_and_slope(activation: Activation) -> (Kind, Real) {
    match activation {
        Activation::Identity => (Kind::Identity, Real::new(0.0)),
        Activation::Relu => (Kind::Relu, Real::new(0.0)),
        Activation::LeakyRelu(slope) => (Kind::LeakyRelu, Real::new(slope)),
        Activation::Silu => (Kind::Silu, Real::new(0.0)),
        other => unreachable!("{other:?} has no kernel"),
    }
}

#[cube]
pub(crate) fn activate<A: Float>(x: A, slope: Real, #[comptime] kind: Kind) -> A {
    let zero = A::from_int(0);
    match kind {
        Kind::Identity => x,
        // Without the second test this may be compiled to a maximum, which turns NaN into 0.
        Kind::Relu => select(x < zero && !is_nan::<A>(x), zero, x),
        Kind::LeakyRelu => select(x < zero, x * real::<A>(slope), x),
        Kind::Silu => x * sigmoid::<A>(x),
    }
}

/// The gradient of `x`, given that of its activation.
#[cube]
pub(crate) fn chain<A: Float>(x: A, grad: A, slope: Real, #[comptime] kind: Kind) -> A {
    let zero = A::from_int(0);
    let one = A::from_int(1);
    match kind {
        Kind::Identity => grad,
        Kind::Relu => select(x <= zero, zero, grad),
        Kind::LeakyRelu => select(x <= zero, grad * real::<A>(slope), grad),
        Kind::Silu => {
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
