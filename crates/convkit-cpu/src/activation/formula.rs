//! Activations without branches, so that the compiler vectorises the loops that use them.

use convkit_geometry::Activation;

use crate::float::Float;
use crate::simd::Simd;
use crate::special::Special;

/// One [`Activation`] as a type, so that each gets a loop of its own.
pub(crate) trait Formula<S: Simd>: Copy {
    fn value(self, x: S::Elem) -> S::Elem;

    /// The gradient of `x`, given that of its value.
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem;
}

#[derive(Clone, Copy)]
pub(crate) struct Identity;

impl<S: Simd> Formula<S> for Identity {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        x
    }

    #[inline(always)]
    fn chain(self, _: S::Elem, grad: S::Elem) -> S::Elem {
        grad
    }
}

/// Adding 0 keeps the compiler from using masked stores, which are slow on AMD.
#[derive(Clone, Copy)]
pub(crate) struct Relu;

impl<S: Simd> Formula<S> for Relu {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        (if x < S::Elem::ZERO { S::Elem::ZERO } else { x }) + S::Elem::ZERO
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        (if x <= S::Elem::ZERO { S::Elem::ZERO } else { grad }) + S::Elem::ZERO
    }
}

#[derive(Clone, Copy)]
pub(crate) struct LeakyRelu(pub f64);

impl<S: Simd> Formula<S> for LeakyRelu {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        let slope = S::Elem::from_f64(self.0);
        x * if x < S::Elem::ZERO { slope } else { S::Elem::ONE }
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let slope = S::Elem::from_f64(self.0);
        grad * if x <= S::Elem::ZERO { slope } else { S::Elem::ONE }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Silu;

impl<S: Simd> Formula<S> for Silu {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        x * x.sigmoid(S::FUSES)
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let sigmoid = x.sigmoid(S::FUSES);
        grad * sigmoid * (S::Elem::ONE + x * (S::Elem::ONE - sigmoid))
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Relu6;

impl<S: Simd> Formula<S> for Relu6 {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        let six = S::Elem::from_f64(6.0);
        Formula::<S>::value(Relu, if x > six { six } else { x })
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        Formula::<S>::chain(Relu, x, if x >= S::Elem::from_f64(6.0) { S::Elem::ZERO } else { grad })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Gelu;

impl<S: Simd> Formula<S> for Gelu {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        let [share, _] = x.normal_share_and_density(S::FUSES);
        x * share
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let [share, density] = x.normal_share_and_density(S::FUSES);
        grad * (share + x * density)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct HardSwish;

impl<S: Simd> Formula<S> for HardSwish {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        x * (Formula::<S>::value(Relu6, x + S::Elem::from_f64(3.0)) * S::Elem::from_f64(1.0 / 6.0))
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let three = S::Elem::from_f64(3.0);
        let between = x * S::Elem::from_f64(1.0 / 3.0) + S::Elem::from_f64(0.5);
        Formula::<S>::chain(Relu, x + three, grad * if x >= three { S::Elem::ONE } else { between })
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Sigmoid;

impl<S: Simd> Formula<S> for Sigmoid {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        x.sigmoid(S::FUSES)
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let sigmoid = x.sigmoid(S::FUSES);
        grad * sigmoid * (S::Elem::ONE - sigmoid)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Tanh;

impl<S: Simd> Formula<S> for Tanh {
    #[inline(always)]
    fn value(self, x: S::Elem) -> S::Elem {
        x.hyperbolic_tangent(S::FUSES)
    }

    #[inline(always)]
    fn chain(self, x: S::Elem, grad: S::Elem) -> S::Elem {
        let tanh = x.hyperbolic_tangent(S::FUSES);
        grad * (S::Elem::ONE - tanh * tanh)
    }
}

/// Calls `$function` with the [`Formula`] of `$activation`, and then the other arguments.
macro_rules! with_formula {
    ($activation:expr, $function:ident($($argument:expr),+ $(,)?)) => {{
        use convkit_geometry::activation::Function;
        use $crate::activation::formula;
        match Function::and_slope($activation) {
            (Function::Identity, _) => $function(formula::Identity, $($argument),+),
            (Function::Relu, _) => $function(formula::Relu, $($argument),+),
            (Function::Silu, _) => $function(formula::Silu, $($argument),+),
            (Function::Relu6, _) => $function(formula::Relu6, $($argument),+),
            (Function::Gelu, _) => $function(formula::Gelu, $($argument),+),
            (Function::HardSwish, _) => $function(formula::HardSwish, $($argument),+),
            (Function::Sigmoid, _) => $function(formula::Sigmoid, $($argument),+),
            (Function::Tanh, _) => $function(formula::Tanh, $($argument),+),
            (Function::LeakyRelu, slope) => $function(formula::LeakyRelu(slope), $($argument),+),
        }
    }};
}
pub(crate) use with_formula;

/// Replaces each value by its activation.
///
/// The loops are compiled once for each instruction set, and not into every kernel that calls them.
#[inline(always)]
pub(crate) fn activate<S: Simd>(simd: S, activation: Activation, values: &mut [S::Elem]) {
    if activation != Activation::Identity {
        with_formula!(activation, activate_by(simd, values));
    }
}

/// Turns the gradients of the activations of `values` into the gradients of `values`.
#[inline(always)]
pub(crate) fn chain<S: Simd>(
    simd: S,
    activation: Activation,
    values: &[S::Elem],
    grads: &mut [S::Elem],
) {
    with_formula!(activation, chain_by(simd, values, grads));
}

#[inline(never)]
fn activate_by<S: Simd>(formula: impl Formula<S>, simd: S, values: &mut [S::Elem]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            for value in values {
                *value = formula.value(*value);
            }
        },
    );
}

#[inline(never)]
fn chain_by<S: Simd>(formula: impl Formula<S>, simd: S, values: &[S::Elem], grads: &mut [S::Elem]) {
    simd.vectorize(
        #[inline(always)]
        move || {
            for (grad, &value) in grads.iter_mut().zip(values) {
                *grad = formula.chain(value, *grad);
            }
        },
    );
}
