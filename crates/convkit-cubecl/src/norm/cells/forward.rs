//! The forward pass. Its two kernels differ in how they fill a tile's table.

use convkit_geometry::norm::{NormInputs, OutputAndMoments, OwnMomentsInputs};
use cubecl::prelude::*;

use super::Cells;
use super::moments::{copied_parameters, team_moments};
use super::tally::Tally;
use super::tiles::{
    Entry, Tile, Tiling, entry_of, locate_slot, packed, set_of_own_entry, tile_of, unpacked,
};
use crate::activation::{CubeActivation, activation_arg};
use crate::affine::Affine;
use crate::gpu::{Buffer, Gpu};
use crate::grid::{UNITS, cubes, units};
use crate::norm::formulas::{Scaling, factor_of, finished, normalised};
use crate::norm::given::{Given, GivenLaunch, Owners, given_affine};
use crate::shares::Walk;
use crate::teams::{member, own_team};
use crate::wide_divisor::remainder;

impl Cells {
    pub(in crate::norm) fn by_given_moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        NormInputs { input, gamma, beta, mean, variance, residual }: &NormInputs<Buffer>,
        output: &Buffer,
    ) {
        normalise_tiles::launch(
            &gpu.client,
            cubes(self.tiling.count as usize),
            units(),
            self.width,
            input.arg(),
            residual.as_ref().map(Buffer::arg).into(),
            GivenLaunch::new(gamma.arg(), beta.arg(), mean.arg(), variance.arg()),
            output.arg(),
            self.tiling.arg(),
            self.owners.arg(),
            Scaling::of(&self.geometry).arg(),
            activation_arg(self.geometry.activation()),
            [gpu.element, gpu.accumulator],
        );
    }

    pub(in crate::norm) fn by_own_moments<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        OwnMomentsInputs { input, gamma, beta, residual }: &OwnMomentsInputs<Buffer>,
        OutputAndMoments { output, mean, variance }: &OutputAndMoments<Buffer>,
    ) {
        let tallies = self.tallies(gpu, input, Some([gamma, beta]));
        merge_and_normalise_tiles::launch(
            &gpu.client,
            cubes(self.tiling.count as usize),
            units(),
            self.width,
            input.arg(),
            residual.as_ref().map(Buffer::arg).into(),
            tallies.arg(),
            output.arg(),
            mean.arg(),
            variance.arg(),
            self.walk.arg(),
            self.tiling.arg(),
            self.owners.arg(),
            Scaling::of(&self.geometry).arg(),
            activation_arg(self.geometry.activation()),
            [gpu.element, gpu.accumulator],
        );
    }
}

#[cube(launch)]
fn normalise_tiles<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    residual: &ComptimeOption<Array<Vector<E, N>>>,
    given: &Given<E, A>,
    output: &mut Array<Vector<E, N>>,
    tiling: Tiling,
    owners: Owners,
    scaling: Scaling,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    if CUBE_POS as u32 >= tiling.count {
        terminate!();
    }
    let tile = tile_of::<N>(tiling, CUBE_POS as u32);
    let mut table = SharedMemory::<Entry<A>>::new(UNITS);
    if UNIT_POS < tile.cells {
        let affine = given_affine::<E, A>(given, tile.first_cell + UNIT_POS, owners, scaling);
        table[UNIT_POS as usize] = packed::<A>(&affine);
    }
    sync_cube();
    normalise_tile::<E, A, N>(input, residual, output, &table, tiling, tile, activation);
}

#[cube(launch)]
fn merge_and_normalise_tiles<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    residual: &ComptimeOption<Array<Vector<E, N>>>,
    tallies: &Array<Tally<A>>,
    output: &mut Array<Vector<E, N>>,
    means: &mut Array<A>,
    variances: &mut Array<A>,
    walk: Walk,
    tiling: Tiling,
    owners: Owners,
    scaling: Scaling,
    activation: &CubeActivation,
    #[define(E, A)] _types: [StorageType; 2],
) {
    if CUBE_POS as u32 >= tiling.count {
        terminate!();
    }
    let tile = tile_of::<N>(tiling, CUBE_POS as u32);

    // Every cube merges a set's shares in the same order, and so gets the same bits.
    let mut set_means = SharedMemory::<A>::new(UNITS);
    let mut set_factors = SharedMemory::<A>::new(UNITS);
    let team = own_team(tiling.teams);
    let set = tile.first_set + team;
    let has_set = team < tile.sets;
    let (mean, variance) = team_moments::<A>(tallies, walk, set, has_set, tiling.teams, scaling);
    if has_set && member(tiling.teams) == 0 {
        set_means[team as usize] = mean;
        set_factors[team as usize] = factor_of::<A>(variance, scaling);
        let starts_here = set * walk.positions >= tile.first_column * N::value() as u32;
        if tile.first_row == 0 && starts_here {
            means[set as usize] = mean;
            variances[set as usize] = variance;
        }
    }
    sync_cube();

    let mut table = SharedMemory::<Entry<A>>::new(UNITS);
    if UNIT_POS < tile.cells {
        let own = set_of_own_entry(tiling, tile);
        let channel = remainder(tile.first_cell + UNIT_POS, owners.channels);
        let (gamma, beta) = copied_parameters::<A>(tallies, walk, channel);
        let affine = Affine::<A> { mean: set_means[own], factor: set_factors[own], gamma, beta };
        table[UNIT_POS as usize] = packed::<A>(&affine);
    }
    sync_cube();
    normalise_tile::<E, A, N>(input, residual, output, &table, tiling, tile, activation);
}

#[cube]
fn normalise_tile<E: Float, A: Float, N: Size>(
    input: &Array<Vector<E, N>>,
    residual: &ComptimeOption<Array<Vector<E, N>>>,
    output: &mut Array<Vector<E, N>>,
    table: &SharedMemory<Entry<A>>,
    tiling: Tiling,
    tile: Tile,
    activation: &CubeActivation,
) {
    for slot in range_stepped(UNIT_POS, tile.slots, CUBE_DIM) {
        let (column, at) = locate_slot(tiling, tile, slot);
        if column < tiling.row_vectors {
            let mut values = Vector::<A, N>::cast_from(input[at]);
            #[unroll]
            for lane in 0..N::value() {
                let affine = unpacked::<A>(table[entry_of::<N>(tiling, tile, column, lane)]);
                let (_, value) = normalised::<A>(values[lane], &affine);
                values[lane] = value;
            }
            output[at] = finished::<E, A, N>(values, residual, at, activation);
        }
    }
}
