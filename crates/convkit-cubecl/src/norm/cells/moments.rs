//! The means and variances of the sets: a [`Tally`] for each share, and their merging.
//!
//! The buffer of tallies is `[shares, sets]`, and then an entry with each channel's gamma and beta.

use convkit_geometry::norm::MeanAndVariance;
use cubecl::prelude::*;

use super::Cells;
use super::tally::{TALLY_LEN, Tally, empty_tally, merged, moments_of, team_tally, with_value};
use crate::allocation::Allocation;
use crate::column_sums::ColumnSums;
use crate::context::Device;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{cubes, unit_number, units};
use crate::norm::formulas::Scaling;
use crate::shares::{Walk, is_in_span, locate, own_task};
use crate::teams::{Teams, member, team_number};

/// Shares that a unit merges before it starts a new run, so that no sum grows long.
const RUN: u32 = 64;

impl Cells {
    fn tallies_len(&self) -> usize {
        let [_, channels, _] = self.geometry.layout();
        TALLY_LEN * (self.walk.results() + channels)
    }

    pub(in crate::norm) fn tallies_allocation(&self, device: &Device) -> Allocation {
        Allocation::scratch(self.tallies_len(), device.accumulator())
    }

    /// The buffer of tallies. It holds gamma and beta only if these `parameters` are given.
    pub(super) fn tallies<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        parameters: Option<[&Buffer; 2]>,
    ) -> Buffer {
        let tallies = gpu.empty(self.tallies_len(), gpu.accumulator);
        tally_shares::launch(
            &gpu.client,
            self.walk.cubes(),
            units(),
            self.width,
            input.arg(),
            parameters.map(|[gamma, _]| gamma.arg()).into(),
            parameters.map(|[_, beta]| beta.arg()).into(),
            tallies.arg(),
            self.walk.arg(),
            [gpu.element, gpu.accumulator],
        );
        tallies
    }

    pub(in crate::norm) fn moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        input: &Buffer,
        MeanAndVariance { mean, variance }: &MeanAndVariance<Buffer>,
    ) {
        let tallies = self.tallies(gpu, input, None);
        let matrix = ColumnSums::new([self.walk.shares as usize, mean.len()]);
        merge_shares::launch(
            &gpu.client,
            cubes(matrix.cubes as usize),
            units(),
            tallies.arg(),
            mean.arg(),
            variance.arg(),
            self.walk.arg(),
            matrix.teams.arg(),
            Scaling::of(&self.geometry).arg(),
            gpu.accumulator,
        );
    }
}

#[cube(launch)]
fn tally_shares<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    gamma: &ComptimeOption<Array<E>>,
    beta: &ComptimeOption<Array<E>>,
    tallies: &mut Array<Tally<A>>,
    walk: Walk,
    #[define(E, A)] _types: [StorageType; 2],
) {
    #[comptime]
    if let ComptimeOption::Some(gamma) = gamma {
        copy_parameters::<E, A>(gamma, beta.as_ref().unwrap(), tallies, walk);
    }

    let task = own_task(walk);
    let mut lanes = Array::<Tally<A>>::new(N::value());
    #[unroll]
    for lane in 0..N::value() {
        lanes[lane] = empty_tally::<A>();
    }
    for turn in 0..task.turns {
        let term = locate::<N>(walk, task, turn);
        let values = Vector::<A, N>::cast_from(input[term.at]);
        #[unroll]
        for lane in 0..N::value() {
            lanes[lane] = with_value::<A>(lanes[lane], values[lane], is_in_span(walk, term, lane));
        }
    }

    for cell in 0..walk.team_cells {
        let mut own = lanes[0];
        #[unroll]
        for lane in 1..N::value() {
            if walk.team_cells == 1 {
                own = merged::<A>(own, lanes[lane]);
            } else {
                own = select(cell == lane as u32, lanes[lane], own);
            }
        }
        let total = team_tally::<A>(own, walk.teams);
        if task.leads {
            tallies[(task.share * walk.cells + task.cell + cell) as usize] = total;
        }
    }
}

#[cube]
fn copy_parameters<E: Float, A: Float>(
    gamma: &Array<E>,
    beta: &Array<E>,
    tallies: &mut Array<Tally<A>>,
    walk: Walk,
) {
    let all_units = CUBE_COUNT as u32 * CUBE_DIM;
    for channel in range_stepped(unit_number(), gamma.len() as u32, all_units) {
        let mut entry = Vector::<A, Const<TALLY_LEN>>::new(A::cast_from(gamma[channel as usize]));
        entry[1] = A::cast_from(beta[channel as usize]);
        tallies[(walk.shares * walk.cells + channel) as usize] = entry;
    }
}

/// The gamma and the beta of a `channel`.
#[cube]
pub(super) fn copied_parameters<A: Float>(
    tallies: &Array<Tally<A>>,
    walk: Walk,
    channel: u32,
) -> (A, A) {
    let entry = tallies[(walk.shares * walk.cells + channel) as usize];
    (entry[0], entry[1])
}

/// Gives the first member of a team the mean and the variance of its `set`, if that is `wanted`.
#[cube]
pub(super) fn team_moments<A: Float>(
    tallies: &Array<Tally<A>>,
    walk: Walk,
    set: u32,
    wanted: bool,
    teams: Teams,
    scaling: Scaling,
) -> (A, A) {
    let shares = select(wanted, walk.shares, 0u32);
    let mut own = empty_tally::<A>();
    for first in range_stepped(member(teams), shares, RUN * teams.size) {
        let mut run = empty_tally::<A>();
        for share in range_stepped(first, shares.min(first + RUN * teams.size), teams.size) {
            run = merged::<A>(run, tallies[(share * walk.cells + set) as usize]);
        }
        own = merged::<A>(own, run);
    }
    moments_of::<A>(team_tally::<A>(own, teams), scaling)
}

#[cube(launch)]
fn merge_shares<A: Float>(
    tallies: &Array<Tally<A>>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    walk: Walk,
    teams: Teams,
    scaling: Scaling,
    #[define(A)] _type: StorageType,
) {
    let set = team_number(teams, CUBE_POS as u32);
    let exists = set < walk.cells;
    let (mean, variance) = team_moments::<A>(tallies, walk, set, exists, teams, scaling);
    if exists && member(teams) == 0 {
        means[set as usize] = mean;
        variances[set as usize] = variance;
    }
}
