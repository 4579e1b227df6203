//! The number types, and the entry point of the kernels.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::Pod;
use convkit_geometry::Op;

use crate::simd::{Isa, Simd, with_simd};
use crate::{activation, channel_sum, columns, conv, norm, row, sparse};

/// A type that the kernels compute in.
pub trait Element:
    Pod
    + Debug
    + Send
    + Sync
    + PartialOrd
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Into<f64>
{
    /// Zero.
    const ZERO: Self;
    /// One.
    const ONE: Self;

    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self;

    /// Whether it is not a number.
    fn is_nan(self) -> bool;

    /// `1 / (1 + exp(-self))`.
    fn sigmoid(self) -> Self;

    /// The results of `op`. A method, so that the kernels are compiled here, once, and not in each
    /// calling crate.
    ///
    /// # Panics
    ///
    /// If the operands are not those that `op` lists.
    fn run(isa: Isa, op: &Op, operands: &[&[Self]]) -> Vec<Vec<Self>>;
}

macro_rules! element {
    ($float:ty, $exp:path) => {
        impl Element for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                <$float>::is_nan(self)
            }

            #[inline(always)]
            fn sigmoid(self) -> Self {
                1.0 / (1.0 + $exp(-self))
            }

            fn run(isa: Isa, op: &Op, operands: &[&[Self]]) -> Vec<Vec<Self>> {
                let lens = operands.iter().map(|operand| operand.len()).collect();
                assert_eq!(Some(lens), op.lens_of(operands.len()), "operands of {op:?}");
                with_simd!(isa, $float, |simd| dispatch(simd, op, operands))
            }
        }
    };
}

element!(f32, activation::exp);
element!(f64, f64::exp);

fn dispatch<S: Simd>(simd: S, op: &Op, operands: &[&[S::Elem]]) -> Vec<Vec<S::Elem>> {
    let pair = || [operands[0], operands[1]];
    let bias = operands.get(2).copied();
    vec![match op {
        Op::Conv(geometry, pass) => conv::run(simd, geometry, *pass, pair(), bias),
        Op::SparseConv(map, channels, pass) => {
            sparse::conv::run(simd, map, *channels, *pass, pair(), bias)
        }
        Op::SparsePool(map, channels, pool) => {
            sparse::pool::run(simd, map, *channels, *pool, operands)
        }
        Op::ChannelSum(layout) => channel_sum::run(operands[0], *layout),
        Op::Row(geometry) => row::forward(simd, geometry, operands),
        Op::RowGrad(geometry, wanted) => return row::backward(simd, geometry, *wanted, operands),
        Op::Unfold(geometry) => columns::unfold(simd, geometry, operands[0]),
        Op::Fold(geometry) => columns::fold(simd, geometry, operands[0]),
        Op::Moments(geometry) => norm::moments(simd, geometry, operands[0]),
        Op::Norm(geometry) => norm::forward(simd, geometry, operands),
        Op::NormGrad(geometry, wanted) => return norm::backward(simd, geometry, *wanted, operands),
    }]
}
