//! The number types, and the entry point of each kernel.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;
use convkit_geometry::conv::{ConvGeometry, Pass};

use crate::simd::{Isa, with_simd};
use crate::{channel_sum, conv};

/// A type that the kernels compute in.
///
/// The kernels are methods so that they are compiled here, once, and not in each calling crate.
pub trait Element:
    Pod + Debug + Send + Sync + AddAssign + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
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

            fn channel_sum(values: &[Self], shape: [usize; 3]) -> Vec<Self> {
                channel_sum::run(values, shape)
            }
        }
    };
}

element!(f32);
element!(f64);
