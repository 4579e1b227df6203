//! Activations without branches, so that the compiler vectorises the loops that use them.

use convkit_geometry::Activation;

use crate::Element;

/// One [`Activation`] as a type, so that each gets a loop of its own.
pub(crate) trait Function<T>: Copy {
    fn value(self, x: T) -> T;

    /// The gradient of `x`, given that of its value.
    fn chain(self, x: T, grad: T) -> T;
}

macro_rules! functions {
    ($($name:ident $(($slope:ident))? { value: |$x:ident| $value:expr, chain: |$at:pat_param, $grad:ident| $chain:expr })+) => {$(
        #[derive(Clone, Copy)]
        pub(crate) struct $name $((pub functions!(@type $slope)))?;

        impl<T: Element> Function<T> for $name {
            #[inline(always)]
            fn value(self, $x: T) -> T {
                $(let $slope = T::from_f64(self.0);)?
                $value
            }

            #[inline(always)]
            fn chain(self, $at: T, $grad: T) -> T {
                $(let $slope = T::from_f64(self.0);)?
                $chain
            }
        }
    )+};
    (@type $slope:ident) => { f64 };
}

functions! {
    Identity { value: |x| x, chain: |_, grad| grad }
    Relu {
        // Adding 0 keeps the compiler from using masked stores, which are slow on AMD.
        value: |x| (if x < T::ZERO { T::ZERO } else { x }) + T::ZERO,
        chain: |x, grad| (if x <= T::ZERO { T::ZERO } else { grad }) + T::ZERO
    }
    LeakyRelu(slope) {
        value: |x| x * if x < T::ZERO { slope } else { T::ONE },
        chain: |x, grad| grad * if x <= T::ZERO { slope } else { T::ONE }
    }
    Silu {
        value: |x| x * x.sigmoid(),
        chain: |x, grad| {
            let sigmoid = x.sigmoid();
            grad * sigmoid * (T::ONE + x * (T::ONE - sigmoid))
        }
    }
}

/// Evaluates `$body` with `$function` bound to the [`Function`] of `$activation`.
macro_rules! with_function {
    ($activation:expr, |$function:ident| $body:expr) => {{
        use convkit_geometry::Activation;
        use $crate::activation::{Identity, LeakyRelu, Relu, Silu};
        match $activation {
            Activation::Identity => {
                let $function = Identity;
                $body
            }
            Activation::Relu => {
                let $function = Relu;
                $body
            }
            Activation::LeakyRelu(slope) => {
                let $function = LeakyRelu(slope);
                $body
            }
            Activation::Silu => {
                let $function = Silu;
                $body
            }
            other => unreachable!("{other:?} has no kernel"),
        }
    }};
}
pub(crate) use with_function;

/// Replaces each value by its activation.
#[inline(always)]
pub(crate) fn activate<T: Element>(activation: Activation, values: &mut [T]) {
    with_function!(activation, |function| for value in values {
        *value = function.value(*value);
    })
}

/// Turns the gradients of the activations of `values` into the gradients of `values`.
#[inline(always)]
pub(crate) fn chain<T: Element>(activation: Activation, values: &[T], grads: &mut [T]) {
    with_function!(activation, |function| for (grad, &value) in grads.iter_mut().zip(values) {
        *grad = function.chain(value, *grad);
    })
}

/// `e^x` to about one rounding error, as `2^n * e^r` with `|r| <= ln(2) / 2`. It stays above 1e-38.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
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
    assert_eq!([1e3, f32::INFINITY, -1e3].map(Element::sigmoid), [1.0, 1.0, 0.0]);
    assert!(exp(f32::NAN).is_nan());
}
