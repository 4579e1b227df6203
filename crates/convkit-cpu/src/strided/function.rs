//! What a map does to each element.

use convkit_geometry::Activation;

use super::reader::{PIECE, Piece};
use crate::activation::{activate, chain};
use crate::float::Float;
use crate::simd::Simd;

/// A function of an element `x`, and perhaps of the element `y` of a second tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// `x + y`.
    Add,
    /// `x - y`.
    Subtract,
    /// `y - x`.
    SubtractFrom,
    /// `x * y`.
    Multiply,
    /// `x / y`.
    Divide,
    /// `y / x`.
    DivideInto,
    /// `x * x`.
    Square,
    /// `x * x * x`.
    Cube,
    /// The larger, or `y` if either is NaN.
    AtLeast,
    /// The smaller, or `y` if either is NaN.
    AtMost,
    /// `x`, times `y` where it is negative.
    Prelu,
    /// `slope * x + offset`, clamped to 0 and 1.
    HardSigmoid {
        /// The factor of `x`.
        slope: f64,
        /// The value at 0.
        offset: f64,
    },
    /// `x`, clamped to these two bounds. NaN stays.
    Clamp(f64, f64),
    /// The activation of `x`.
    Activate(Activation),
    /// The gradient `x`, times the activation's derivative at `y`.
    ActivationGrad(Activation),
    /// The gradient `x` where `y` is above 0, and otherwise 0.
    ReluGrad,
    /// The gradient `x`, times the sigmoid's derivative where its value is `y`.
    SigmoidGrad,
}

impl Function {
    /// Leaves `x` as it is.
    pub const COPY: Self = Self::Activate(Activation::Identity);

    /// The function that gives the same with `x` and `y` swapped, if there is one.
    pub fn swapped(self) -> Option<Self> {
        match self {
            Self::Add | Self::Multiply => Some(self),
            Self::Subtract => Some(Self::SubtractFrom),
            Self::Divide => Some(Self::DivideInto),
            _ => None,
        }
    }

    /// Replaces each `x`, of at most [`PIECE`].
    #[inline(always)]
    pub(super) fn apply<S: Simd>(self, simd: S, xs: &mut [S::Elem], ys: Piece<S::Elem>) {
        let zero = S::Elem::ZERO;
        let one = S::Elem::ONE;
        match self {
            Self::Add => ys.combine(xs, |x, y| x + y),
            Self::Subtract => ys.combine(xs, |x, y| x - y),
            Self::SubtractFrom => ys.combine(xs, |x, y| y - x),
            Self::Multiply => ys.combine(xs, |x, y| x * y),
            Self::Divide => ys.combine(xs, |x, y| x / y),
            Self::DivideInto => ys.combine(xs, |x, y| y / x),
            Self::Square => each(xs, |x| x * x),
            Self::Cube => each(xs, |x| x * x * x),
            Self::AtLeast => ys.combine(xs, |x, y| if x > y { x } else { y }),
            Self::AtMost => ys.combine(xs, |x, y| if x < y { x } else { y }),
            Self::Prelu => ys.combine(xs, |x, y| x * if x < zero { y } else { one }),
            Self::HardSigmoid { slope, offset } => {
                let [slope, offset] = [slope, offset].map(S::Elem::from_f64);
                each(xs, |x| clamp(slope * x + offset, zero, one));
            }
            Self::Clamp(low, high) => {
                let [low, high] = [low, high].map(S::Elem::from_f64);
                each(xs, |x| clamp(x, low, high));
            }
            Self::Activate(activation) => activate(simd, activation, xs),
            Self::ActivationGrad(activation) => match ys {
                Piece::Slice(ys) => chain(simd, activation, ys, xs),
                Piece::Repeated(y) => chain(simd, activation, &[y; PIECE], xs),
            },
            // Adding 0 keeps the compiler from using masked stores, which are slow on AMD.
            Self::ReluGrad => ys.combine(xs, |x, y| (if y > zero { x } else { zero }) + zero),
            Self::SigmoidGrad => ys.combine(xs, |x, y| x * y * (one - y)),
        }
    }
}

#[inline(always)]
fn each<T: Float>(xs: &mut [T], function: impl Fn(T) -> T) {
    for x in xs {
        *x = function(*x);
    }
}

#[inline(always)]
fn clamp<T: Float>(x: T, low: T, high: T) -> T {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}
