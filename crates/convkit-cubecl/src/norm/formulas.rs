//! What a normalisation does to one value, forward and backward.

use convkit_geometry::activation::Function;
use convkit_geometry::norm::NormGeometry;
use cubecl::prelude::*;

use crate::activation::{CubeActivation, activate, chain};
use crate::affine::{Affine, norm_factor};
use crate::argument::{Real, kernel_argument};
use crate::non_finite::{NonFinite, is_nan};

kernel_argument! {
    /// What turns a set's sums into its moments and its factor.
    Scaling as ScalingLaunch {
        set_len: u32,
        epsilon: Real,
        non_finite: NonFinite,
    }
}

impl Scaling {
    pub(super) fn of(geometry: &NormGeometry) -> Self {
        Self {
            set_len: geometry.set_len() as u32,
            epsilon: Real::new(geometry.epsilon()),
            non_finite: NonFinite::VALUES,
        }
    }
}

#[cube]
pub(super) fn factor_of<A: Float>(variance: A, scaling: Scaling) -> A {
    norm_factor::<A>(variance, scaling.epsilon, scaling.non_finite)
}

/// One value when it is standardised, and after gamma and beta.
#[cube]
pub(super) fn normalised<A: Float>(value: A, affine: &Affine<A>) -> (A, A) {
    let standard = (value - affine.mean) * affine.factor;
    (standard, fma(standard, affine.gamma, affine.beta))
}

/// The output at vector `at`, from its normalised `values`.
#[cube]
pub(super) fn finished<E: Float, A: Float, N: Size>(
    values: Vector<A, N>,
    residual: &ComptimeOption<Array<Vector<E, N>>>,
    at: usize,
    activation: &CubeActivation,
) -> Vector<E, N> {
    let mut lanes = values;
    #[comptime]
    if let ComptimeOption::Some(residual) = residual {
        lanes += Vector::<A, N>::cast_from(residual[at]);
    }
    #[unroll]
    for lane in 0..N::value() {
        lanes[lane] = activate::<A>(lanes[lane], activation);
    }
    Vector::cast_from(lanes)
}

/// One standardised value, and the gradient of the activation's argument there.
#[cube]
pub(super) fn with_grad<A: Float>(
    value: A,
    grad: A,
    affine: &Affine<A>,
    activation: &CubeActivation,
) -> (A, A) {
    let (standard, argument) = normalised::<A>(value, affine);
    let has_slopes = comptime![activation.function != Function::Identity];
    let mut own = chain::<A>(argument, grad, activation);
    if has_slopes {
        // Without a variance, the activation's slopes are not known either.
        own = select(is_nan::<A>(affine.factor), affine.factor, own);
    }
    (standard, own)
}

/// The gradient of one input value.
///
/// `slope` and `base` are what its set's variance and mean take: the set's means of gamma times the
/// two results of [`with_grad`], and of gamma times the second alone.
#[cube]
pub(super) fn input_gradient<A: Float>(
    value: A,
    grad: A,
    affine: &Affine<A>,
    slope: A,
    base: A,
    activation: &CubeActivation,
) -> A {
    let (standard, argument) = normalised::<A>(value, affine);
    let direct = chain::<A>(argument, grad, activation) * affine.gamma;
    // Fixed moments take nothing, even from an infinite input.
    let indirect = select(slope == A::from_int(0), base, fma(standard, slope, base));
    (direct - indirect) * affine.factor
}
