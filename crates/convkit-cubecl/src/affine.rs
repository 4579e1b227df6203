//! The table of what a normalisation does to each value, which its sums read too.

use cubecl::prelude::*;

use crate::argument::{Real, real};
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes_for, unit_number, units};
use crate::non_finite::{NonFinite, finite_or_nan};

/// Numbers in one entry of the table.
pub(crate) const AFFINE_LEN: usize = 4;

/// `(x - mean) * factor * gamma + beta`.
#[derive(CubeType)]
pub(crate) struct Affine<A: Float> {
    pub mean: A,
    pub factor: A,
    pub gamma: A,
    pub beta: A,
}

#[cube]
pub(crate) fn affine_of<A: Float>(table: &Array<A>, cell: u32) -> Affine<A> {
    let at = AFFINE_LEN * cell as usize;
    Affine::<A> {
        mean: table[at],
        factor: table[at + 1],
        gamma: table[at + 2],
        beta: table[at + 3],
    }
}

/// An [`Affine`] for each cell, where `sharing` neighbouring cells have one mean and one variance.
pub(crate) fn affine_table<R: Runtime>(
    gpu: &Gpu<R>,
    [gamma, beta, mean, variance]: [&Buffer; 4],
    sharing: usize,
    epsilon: f64,
) -> Buffer {
    let cells = mean.len() * sharing;
    let table = gpu.empty(AFFINE_LEN * cells, gpu.accumulator);
    tabulate::launch(
        &gpu.client,
        cubes_for(cells),
        units(),
        gamma.arg(),
        beta.arg(),
        mean.arg(),
        variance.arg(),
        table.arg(),
        sharing as u32,
        Real::new(epsilon).arg(),
        NonFinite::VALUES.arg(),
        [gpu.element, gpu.accumulator],
    );
    table
}

/// `1 / sqrt(variance + epsilon)`, or NaN where the variance overflowed.
#[cube]
pub(crate) fn norm_factor<A: Float>(variance: A, epsilon: Real, non_finite: NonFinite) -> A {
    A::from_int(1) / finite_or_nan::<A>(variance + real::<A>(epsilon), non_finite).sqrt()
}

#[cube(launch)]
fn tabulate<E: Float, A: Float>(
    gamma: &Array<E>,
    beta: &Array<E>,
    means: &Array<A>,
    variances: &Array<A>,
    table: &mut Array<A>,
    sharing: u32,
    epsilon: Real,
    non_finite: NonFinite,
    #[define(E, A)] _types: [StorageType; 2],
) {
    let cell = unit_number() as usize;
    let set = (unit_number() / sharing) as usize;
    if cell < table.len() / AFFINE_LEN {
        let at = AFFINE_LEN * cell;
        table[at] = means[set];
        table[at + 1] = norm_factor::<A>(variances[set], epsilon, non_finite);
        table[at + 2] = A::cast_from(gamma[cell % gamma.len()]);
        table[at + 3] = A::cast_from(beta[cell % beta.len()]);
    }
}
