//! Finds a cell's parameters and moments among those that the caller gives.

use cubecl::prelude::*;

use super::formulas::{Scaling, factor_of};
use crate::affine::Affine;
use crate::argument::kernel_argument;
use crate::wide_divisor::{WideDivisor, quotient, remainder};

kernel_argument! {
    /// From a cell to its parameters and its moments.
    Owners as OwnersLaunch {
        channels: WideDivisor,
        /// Neighbouring cells that share a mean.
        sharing: WideDivisor,
        /// Of a row's cells.
        groups: u32,
    }
}

impl Owners {
    pub(super) fn new(channels: usize, cells: usize, sharing: usize) -> Self {
        Self {
            channels: WideDivisor::new(channels),
            sharing: WideDivisor::new(sharing),
            groups: (cells / sharing) as u32,
        }
    }
}

/// The parameters and the moments, as the caller gives them.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Given<E: Float, A: Float> {
    pub gamma: Array<E>,
    pub beta: Array<E>,
    pub means: Array<A>,
    pub variances: Array<A>,
}

/// Of a cell whose moments are the same in every row.
#[cube]
pub(super) fn given_affine<E: Float, A: Float>(
    given: &Given<E, A>,
    cell: u32,
    owners: Owners,
    scaling: Scaling,
) -> Affine<A> {
    let set = quotient(cell, owners.sharing) as usize;
    let channel = remainder(cell, owners.channels) as usize;
    Affine::<A> {
        mean: given.means[set],
        factor: factor_of::<A>(given.variances[set], scaling),
        gamma: A::cast_from(given.gamma[channel]),
        beta: A::cast_from(given.beta[channel]),
    }
}
