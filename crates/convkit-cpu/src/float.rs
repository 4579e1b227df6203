//! The number types.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Sub};

use bytemuck::Pod;

/// A type that the kernels compute in.
pub trait Float:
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
}

macro_rules! float {
    ($float:ty, $exp:path) => {
        impl Float for $float {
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
        }
    };
}

float!(f32, exp);
float!(f64, f64::exp);

/// `e^x` to about one rounding error, as `2^n * e^r` with `|r| <= ln(2) / 2`. It stays above 1e-38.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding it rounds to a whole number, and leaves that number's exponent field in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    /// `ln(2)` in two parts, the first short enough that its product with `n` is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    // At the upper end `2^n` is infinite, and so is the result.
    let x = x.clamp(-87.0, 89.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = rounded - ROUNDER;
    let r = x - n * LN_2[0] - n * LN_2[1];
    let mut series = 1.0 / 5040.0;
    for factorial in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series * r + 1.0 / factorial;
    }
    series * f32::from_bits(rounded.to_bits() << 23)
}

#[test]
fn exp_is_accurate_and_saturates() {
    for x in (-8700..8800).map(|hundredths| hundredths as f32 / 100.0) {
        assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "{x}");
    }
    assert_eq!([1e3, f32::INFINITY, -1e3].map(Float::sigmoid), [1.0, 1.0, 0.0]);
    assert!(exp(f32::NAN).is_nan());
}
