//! The number types, and the entry point of each kernel.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use convkit_geometry::conv::{ConvGeometry, Pass};
use convkit_geometry::sparse::{Map, Pool};

use crate::simd::{Isa, with_simd};
use crate::{channel_sum, conv, sparse};

/// A type that the kernels compute in.
///
/// The kernels are methods so that they are compiled here, once, and not in each calling crate.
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
{
    /// Zero.
    const ZERO: Self;

    /// The nearest value to `value`.
    fn from_f64(value: f64) -> Self;

    /// One pass of a convolution, on the operands that [`Pass`] names. `bias` has one entry for
    /// each channel of the result.
    ///
    /// # Panics
    ///
    /// If a slice's length does not match `geometry`, or a weight gradient is given a bias.
    fn conv(
        isa: Isa,
        geometry: &ConvGeometry,
        pass: Pass,
        operands: [&[Self]; 2],
        bias: Option<&[Self]>,
    ) -> Vec<Self>;

    /// One pass of a sparse convolution between `channels`, with a weight `[taps, in, out]`.
    ///
    /// # Panics
    ///
    /// If a slice's length does not match, or a gradient is given a bias.
    fn sparse_conv(
        isa: Isa,
        map: &Map,
        channels: [usize; 2],
        pass: Pass,
        operands: [&[Self]; 2],
        bias: Option<&[Self]>,
    ) -> Vec<Self>;

    /// One pass of a sparse pool, on rows of `channels`.
    ///
    /// # Panics
    ///
    /// If a slice's length does not match.
    fn sparse_pool(
        isa: Isa,
        map: &Map,
        channels: usize,
        pool: Pool,
        operands: &[&[Self]],
    ) -> Vec<Self>;

    /// The sum of each channel of `values`, which has the shape `[outer, channels, positions]`.
    fn channel_sum(values: &[Self], shape: [usize; 3]) -> Vec<Self>;
}

macro_rules! element {
    ($float:ty) => {
        impl Element for $float {
            const ZERO: Self = 0.0;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn conv(
                isa: Isa,
                geometry: &ConvGeometry,
                pass: Pass,
                operands: [&[Self]; 2],
                bias: Option<&[Self]>,
            ) -> Vec<Self> {
                with_simd!(isa, $float, |simd| conv::run(simd, geometry, pass, operands, bias))
            }

            fn sparse_conv(
                isa: Isa,
                map: &Map,
                channels: [usize; 2],
                pass: Pass,
                operands: [&[Self]; 2],
                bias: Option<&[Self]>,
            ) -> Vec<Self> {
                with_simd!(isa, $float, |simd| {
                    sparse::conv::run(simd, map, channels, pass, operands, bias)
                })
            }

            fn sparse_pool(
                isa: Isa,
                map: &Map,
                channels: usize,
                pool: Pool,
                operands: &[&[Self]],
            ) -> Vec<Self> {
                with_simd!(isa, $float, |simd| {
                    sparse::pool::run(simd, map, channels, pool, operands)
                })
            }

            fn channel_sum(values: &[Self], shape: [usize; 3]) -> Vec<Self> {
                channel_sum::run(values, shape)
            }
        }
    };
}

element!(f32);
element!(f64);
