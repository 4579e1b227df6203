//! Activations without branches, so that the compiler vectorises the loops that use them.

use convkit_geometry::Activation;

use crate::float::Float;

/// One [`Activation`] as a type, so that each gets a loop of its own.
pub(crate) trait Formula<T>: Copy {
    fn value(self, x: T) -> T;

    /// The gradient of `x`, given that of its value.
    fn chain(self, x: T, grad: T) -> T;
}

#[derive(Clone, Copy)]
pub(crate) struct Identity;

impl<T: Float> Formula<T> for Identity {
    #[inline(always)]
    fn value(self, x: T) -> T {
        x
    }

    #[inline(always)]
    fn chain(self, _: T, grad: T) -> T {
        grad
    }
}

/// Adding 0 keeps the compiler from using masked stores, which are slow on AMD.
#[derive(Clone, Copy)]
pub(crate) struct Relu;

impl<T: Float> Formula<T> for Relu {
    #[inline(always)]
    fn value(self, x: T) -> T {
        (if x < T::ZERO { T::ZERO } else { x }) + T::ZERO
    }

    #[inline(always)]
    fn chain(self, x: T, grad: T) -> T {
        (if x <= T::ZERO { T::ZERO } else { grad }) + T::ZERO
    }
}

#[derive(Clone, Copy)]
pub(crate) struct LeakyRelu(pub f64);

impl<T: Float> Formula<T> for LeakyRelu {
    #[inline(always)]
    fn value(self, x: T) -> T {
        let slope = T::from_f64(self.0);
        x * if x < T::ZERO { slope } else { T::ONE }
    }

    #[inline(always)]
    fn chain(self, x: T, grad: T) -> T {
        let slope = T::from_f64(self.0);
        grad * if x <= T::ZERO { slope } else { T::ONE }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Silu;

impl<T: Float> Formula<T> for Silu {
    #[inline(always)]
    fn value(self, x: T) -> T {
        x * x.sigmoid()
    }

    #[inline(always)]
    fn chain(self, x: T, grad: T) -> T {
        let sigmoid = x.sigmoid();
        grad * sigmoid * (T::ONE + x * (T::ONE - sigmoid))
    }
}

/// Evaluates `$body` with `$formula` bound to the [`Formula`] of `$activation`.
macro_rules! with_formula {
    ($activation:expr, |$formula:ident| $body:expr) => {{
        use convkit_geometry::activation::Function;
        use $crate::activation::formula::{Identity, LeakyRelu, Relu, Silu};
        match Function::and_slope($activation) {
            (Function::Identity, _) => {
                let $formula = Identity;
                $body
            }
            (Function::Relu, _) => {
                let $formula = Relu;
                $body
            }
            (Function::LeakyRelu, slope) => {
                let $formula = LeakyRelu(slope);
                $body
            }
            (Function::Silu, _) => {
                let $formula = Silu;
                $body
            }
        }
    }};
}
pub(crate) use with_formula;

/// Replaces each value by its activation.
#[inline(always)]
pub(crate) fn activate<T: Float>(activation: Activation, values: &mut [T]) {
    with_formula!(activation, |formula| for value in values {
        *value = formula.value(*value);
    })
}

/// Turns the gradients of the activations of `values` into the gradients of `values`.
#[inline(always)]
pub(crate) fn chain<T: Float>(activation: Activation, values: &[T], grads: &mut [T]) {
    with_formula!(activation, |formula| for (grad, &value) in grads.iter_mut().zip(values) {
        *grad = formula.chain(value, *grad);
    })
}
