//! The functions that activations are made of. In f32 they have no branch and no call, so that the
//! compiler vectorises the loops that use them.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

/// The standard normal distribution's density at 0.
const PEAK_DENSITY: f64 = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 / 2.0;

/// What a number type needs beyond arithmetic. `fuses` says whether the instruction set has a fused
/// multiply-add, and must be a constant.
pub trait Special: Sized {
    /// `1 / (1 + exp(-self))`.
    fn sigmoid(self, fuses: bool) -> Self;

    /// The hyperbolic tangent.
    fn hyperbolic_tangent(self, fuses: bool) -> Self;

    /// The standard normal distribution's share below `self`, and its density there.
    fn normal_share_and_density(self, fuses: bool) -> [Self; 2];
}

impl Special for f64 {
    #[inline(always)]
    fn sigmoid(self, _: bool) -> f64 {
        1.0 / (1.0 + (-self).exp())
    }

    #[inline(always)]
    fn hyperbolic_tangent(self, _: bool) -> f64 {
        self.tanh()
    }

    #[inline(always)]
    fn normal_share_and_density(self, _: bool) -> [f64; 2] {
        [0.5 * libm::erfc(-self * FRAC_1_SQRT_2), PEAK_DENSITY * (-0.5 * self * self).exp()]
    }
}

impl Special for f32 {
    #[inline(always)]
    fn sigmoid(self, fuses: bool) -> f32 {
        1.0 / (1.0 + exp(-self, fuses))
    }

    #[inline(always)]
    fn hyperbolic_tangent(self, fuses: bool) -> f32 {
        // Near 0 the quotient cancels, so the Taylor series takes over.
        const SERIES: [f32; 5] = [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0];
        let small = exp(-2.0 * self.abs(), fuses);
        let far = ((1.0 - small) / (1.0 + small)).copysign(self);
        let near = self * polynomial(SERIES, self * self, fuses);
        if self.abs() < 0.3 { near } else { far }
    }

    /// By Abramowitz and Stegun's formula 26.2.17, whose error is below 7.5e-8.
    #[inline(always)]
    fn normal_share_and_density(self, fuses: bool) -> [f32; 2] {
        const SERIES: [f32; 5] =
            [1.330_274_5, -1.821_255_9, 1.781_477_9, -0.356_563_78, 0.319_381_53];
        /// Past it the density is 0, which `exp` never gives. Products up to it stay normal numbers.
        const FARTHEST: f32 = 12.0;
        let distance = self.abs();
        let density = PEAK_DENSITY as f32 * exp(-0.5 * distance.min(FARTHEST).powi(2), fuses);
        let density = if distance > FARTHEST { 0.0 } else { density };
        let t = 1.0 / mul_add(0.231_641_9, distance, 1.0, fuses);
        let tail = density * t * polynomial(SERIES, t, fuses);
        [if self < 0.0 { tail } else { 1.0 - tail }, density]
    }
}

/// Without the instruction, a fused multiply-add is a slow library call.
#[inline(always)]
fn mul_add(a: f32, b: f32, c: f32, fuses: bool) -> f32 {
    if fuses { a.mul_add(b, c) } else { a * b + c }
}

/// The highest power's coefficient comes first. Terms are taken in pairs, since Horner's one long chain
/// would leave the processor waiting.
#[inline(always)]
fn polynomial([a, b, c, d, e]: [f32; 5], x: f32, fuses: bool) -> f32 {
    let square = x * x;
    let high = mul_add(a, square, mul_add(b, x, c, fuses), fuses);
    mul_add(high, square, mul_add(d, x, e, fuses), fuses)
}

/// `e^x` to about one rounding error, as `2^n * e^r` with `|r| <= ln(2) / 2`. It stays above 1e-38.
#[inline(always)]
fn exp(x: f32, fuses: bool) -> f32 {
    /// Adding it rounds to a whole number, and leaves that number's exponent field in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32 + 127.0;
    /// `ln(2)` in two parts, the first short enough that its product with `n` is exact.
    const LN_2: [f32; 2] = [355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32];
    // At the upper end `2^n` is infinite, and so is the result.
    let x = x.clamp(-87.0, 89.0);
    let rounded = mul_add(x, std::f32::consts::LOG2_E, ROUNDER, fuses);
    let n = rounded - ROUNDER;
    let r = mul_add(n, -LN_2[1], mul_add(n, -LN_2[0], x, fuses), fuses);
    let cubic_on =
        polynomial([1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0], r, fuses);
    let series = mul_add(mul_add(cubic_on, r, 0.5, fuses), r * r, r, fuses) + 1.0;
    series * f32::from_bits(rounded.to_bits() << 23)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hundredths(range: std::ops::Range<i32>) -> impl Iterator<Item = f32> {
        range.map(|hundredths| hundredths as f32 / 100.0)
    }

    #[test]
    fn exp_is_accurate_and_saturates() {
        for x in hundredths(-8700..8800) {
            assert!((f64::from(exp(x, false)) / f64::from(x).exp() - 1.0).abs() < 2e-7, "{x}");
        }
        assert_eq!([1e3, f32::INFINITY, -1e3].map(|x| x.sigmoid(false)), [1.0, 1.0, 0.0]);
        assert!(exp(f32::NAN, false).is_nan());
    }

    #[test]
    fn tanh_is_accurate_near_zero_too() {
        for x in hundredths(-2000..2000).chain([1e-20, -1e-5, 1e30]) {
            let want = f64::from(x).tanh();
            assert!(
                (f64::from(x.hyperbolic_tangent(false)) - want).abs() <= 4e-7 * want.abs(),
                "{x}"
            );
        }
    }

    #[test]
    fn the_normal_distribution_is_accurate_and_ends() {
        for x in hundredths(-2000..2000) {
            let want = f64::from(x).normal_share_and_density(false);
            for (got, want) in x.normal_share_and_density(false).into_iter().zip(want) {
                assert!((f64::from(got) - want).abs() < 4e-7, "{x}");
            }
        }
        assert_eq!(f32::MIN.normal_share_and_density(false), [0.0, 0.0]);
        assert_eq!(f32::MAX.normal_share_and_density(false), [1.0, 0.0]);
    }
}
